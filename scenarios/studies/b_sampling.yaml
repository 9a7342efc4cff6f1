# Study B: FedSTO with 100 clients, of which a tenth, a fifth or a half take part in a round.
base: _b.yaml
data: {partition: {by: weather}}
fleet: {size: 100}
sweep:
  grid:
    federation.clients_per_round: [10, 20, 50]
  forms:
    small: {set: {fleet.size: 10}, grid: {federation.clients_per_round: [1, 2, 5]}}
