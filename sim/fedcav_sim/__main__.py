from fedcav_sim.cli.main import main

main()
