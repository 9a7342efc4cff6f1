# Study A: train on one weather or on all, on BDD100K. A fifth is held out, and four clients share the rest.
base: _a_bdd.yaml
data:
  test: {share: 0.2}
  partition: {shares: [30, 25, 15, 10]}
sweep:
  variants:
    all: {}
    clear: {data.train.where.weather: clear}
    overcast: {data.train.where.weather: overcast}
    cloudy: {data.train.where.weather: cloudy}
    rain: {data.train.where.weather: rain}
    snow: {data.train.where.weather: snow}
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {variant: snow}, map50: 0.636, tested_on: weather=snow}
    - {where: {variant: all}, map50: 0.579, tested_on: weather=snow}
