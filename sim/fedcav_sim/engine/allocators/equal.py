"""Equal shares of the band."""

from fedcav_sim.engine.allocators.base import Allocator, Chosen
from fedcav_sim.fleet.allocation import Allocation


class Equal(Allocator):
    """Each vehicle of a site has the same share of its band, which stays idle while that vehicle is not uploading."""

    def allocate(self, chosen: Chosen) -> list[Allocation]:
        return [Allocation(band_share=share) for share in chosen.equal_share.tolist()]
