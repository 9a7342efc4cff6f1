# BDD100K as Cherukuri, Sha and Huang divide it.
base: _a.yaml
data:
  classes: {drop: [train]}
  partition: {shares: [50, 25, 12.5, 6.25, 3.125, 1.5625, 0.78125, 0.78125]}
