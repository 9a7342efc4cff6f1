"""A hook that keeps a vehicle from ending its trip while it still owes an update."""

from fedcav_sim.engine.live import LiveView
from fedcav_sim.traffic.settings import Hook


class HoldUntilUploaded(Hook):
    stop_within_m: float = 60
    _held: set[str] = set()

    def step(self, live: LiveView) -> None:
        sumo, to_hold = live.sumo.vehicle, set()
        for vehicle in live.vehicles:
            if vehicle.activity != "waiting" and vehicle.site is not None:
                last_road = sumo.getRoute(vehicle.sumo_id)[-1]
                left_m = sumo.getDrivingDistance(vehicle.sumo_id, last_road, live.sumo.lane.getLength(f"{last_road}_0"))
                if 0 <= left_m < self.stop_within_m:
                    to_hold.add(vehicle.sumo_id)
        for sumo_id in sorted(to_hold - self._held):
            sumo.setSpeed(sumo_id, 0)
        for sumo_id in sorted(self._held.intersection(sumo.getIDList()) - to_hold):
            sumo.setSpeed(sumo_id, -1)  # back to the driver
        self._held = to_hold
