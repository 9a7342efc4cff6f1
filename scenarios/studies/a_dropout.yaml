# Study A: clients that are absent by schedule, on BDD100K. The paper counts clients from 1, and this file from 0.
base: _a_bdd.yaml
sweep:
  variants:
    all: {}
    without_largest: {federation.absences: [{vehicles: [0]}]}
    without_two_largest: {federation.absences: [{vehicles: [0, 1]}]}
    without_two_smallest: {federation.absences: [{vehicles: [6, 7]}]}
    largest_rejoins: {federation.absences: [{vehicles: [0], first_round: 3, last_round: 6}]}   # our choice of rounds
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {variant: all}, map50: 0.615}
    - {where: {variant: without_two_largest}, map50: 0.478}
    - {where: {variant: without_two_smallest}, map50: 0.591}
