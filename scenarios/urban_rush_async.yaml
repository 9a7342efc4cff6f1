# The same rush hour without rounds: updates are mixed in as they arrive, some of them stale.
traffic:
  source: ../maps/downtown/downtown.sumocfg
fleet:
  size: 40
train:
  charged_imgsz: 640
federation:
  mode: async
  algorithm: fedasync
  clients_per_round: 4        # at work at once
  deadline_s: 90              # nobody waits for a straggler, so it can be generous
  period_s: 60
