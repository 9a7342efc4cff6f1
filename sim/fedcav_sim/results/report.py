from fedcav_sim.results.folder import Results


def write_report(results: Results) -> None:
    pass
