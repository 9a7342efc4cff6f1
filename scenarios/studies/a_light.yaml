# Study A: train by day or by night and test on both, on BDD100K.
base: _a_bdd.yaml
sweep:
  grid:
    data.train.where.light: [day, night]
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {data.train.where.light: day}, map50: 0.625, tested_on: light=day}
    - {where: {data.train.where.light: day}, map50: 0.513, tested_on: light=night}
    - {where: {data.train.where.light: night}, map50: 0.486, tested_on: light=day}
    - {where: {data.train.where.light: night}, map50: 0.542, tested_on: light=night}
