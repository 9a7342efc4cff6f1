// The attempt whose story is told, and the list that the arrows step through: by outcome, and by vehicle.

const FOLLOWED_ACROSS_M = 500;

class Chooser {
  /** `story` is null in a run with no attempt. */
  constructor(player, story) {
    Object.assign(this, { player, story, run: player.run, listed: [] });
    this.#wireSearch();
    if (story) this.#wireStory();
  }

  /** "all", "lost", or "is:" and an outcome. */
  get cause() {
    return byId("cause")?.value ?? "all";
  }

  /** Tells an attempt's story. Stepping to it also moves the replay to its end. */
  choose(attempt, isStep = false) {
    const { player } = this;
    const row = attempt === undefined ? undefined : this.run.row(attempt);
    if (row && !this.listed.includes(attempt)) this.list("all", player.vehicle === undefined ? undefined : row.vehicle);
    this.attempt = attempt;
    player.chosen = row;
    player.timeline.revealVehicle(row?.vehicle ?? player.vehicle);
    player.seek(isStep ? row.end_s : player.time_s);
    if (!this.story) return;
    byId("place").value = `${number(this.listed.indexOf(attempt) + 1)} / ${number(this.listed.length)}`;
    byId("previous").disabled = byId("next").disabled = !row;
    this.story.show(attempt, player.vehicle);
  }

  /** Lists the attempts with this outcome: of one vehicle, or with none of all. */
  list(cause, vehicle) {
    const { run, player } = this;
    const own = vehicle === undefined ? run.all : run.attemptsOf[vehicle];
    const matching = (choice) =>
      own.filter(
        (one) =>
          choice === "all" || choice === `is:${run.attempts.outcome[one]}` || (choice === "lost" && run.isLost(one)),
      );
    this.listed = cause === "lost" && vehicle === undefined ? run.lost : matching(cause);
    if (!this.listed.length && cause !== "all") return this.list("all", vehicle);
    player.vehicle = vehicle;
    if (vehicle === undefined) player.follow(false);
    byId("vehicle").value = vehicle ?? "";
    byId("everyone").hidden = vehicle === undefined;
    if (!this.story) return;
    for (const option of byId("cause").options)
      option.disabled = option.value !== "all" && !matching(option.value).length;
    byId("cause").value = cause;
  }

  /**
   * Lists a vehicle's attempts, tells that nearest in time, and has the map follow the vehicle from close by.
   * If the vehicle has yet to drive, the replay first moves on to when it does.
   */
  find(vehicle) {
    const { player } = this;
    const { viewport } = player;
    const isTold = player.chosen?.vehicle === vehicle;
    const seen_s = viewport && this.run.firstSeen_s(vehicle);
    if (seen_s > player.time_s) player.seek(seen_s);
    this.list("all", vehicle);
    this.choose(isTold ? this.attempt : this.run.attemptAt(vehicle, player.time_s, Infinity));
    if (seen_s === undefined) return player.follow(false);
    viewport.zoomBy(Math.max(1, Math.round(viewport.width / viewport.scale / FOLLOWED_ACROSS_M)));
    player.follow(true);
  }

  showFirst(cause, vehicle) {
    this.list(cause, vehicle);
    this.choose(this.listed[0], this.listed.length > 0);
  }

  /** The vehicle of this number, or the next one whose device has this in its name. */
  #search(text) {
    const digits = /^(?:vehicle)?\s*(\d+)$/i.exec(text)?.[1];
    if (digits) return Number(digits) < this.run.vehicles ? Number(digits) : undefined;
    const matches = [...DATA.devices.keys()].filter((one) =>
      DATA.devices[one].toLowerCase().includes(text.toLowerCase()),
    );
    return matches.find((one) => one > this.player.vehicle) ?? matches[0];
  }

  #wireSearch() {
    const { run, player } = this;
    const field = byId("vehicle");
    const showEveryone = () => {
      this.list(this.cause);
      if (this.story) this.choose(this.attempt ?? this.listed[0]);
    };
    for (const [vehicle, own] of run.attemptsOf.entries()) {
      const lost = own.filter((attempt) => run.isLost(attempt)).length;
      byId("vehicles").append(new Option(`${DATA.devices[vehicle]}, ${lost} of ${own.length} lost`, vehicle));
    }
    field.oninput = () => field.setCustomValidity("");
    field.onchange = () => {
      const text = field.value.trim();
      if (!text) return showEveryone();
      const vehicle = this.#search(text);
      if (vehicle !== undefined) return this.find(vehicle);
      field.setCustomValidity(`Type a vehicle's number, from 0 to ${run.vehicles - 1}, or the name of a device.`);
      if (document.activeElement === field) field.reportValidity();
    };
    byId("everyone").onclick = showEveryone;
    if (!player.map) return;
    byId("follow").onclick = () =>
      player.isFollowing ? player.follow(false) : this.find(player.vehicle ?? player.chosen?.vehicle ?? 0);
  }

  #wireStory() {
    const step = (by) =>
      this.choose(this.listed.at((this.listed.indexOf(this.attempt) + by) % this.listed.length), true);
    byId("previous").onclick = () => step(-1);
    byId("next").onclick = () => step(1);
    byId("cause").onchange = () => this.showFirst(this.cause, this.player.vehicle);
    for (const link of document.querySelectorAll("[data-outcome]")) {
      link.onclick = () => this.showFirst(`is:${link.dataset.outcome}`);
    }
    addEventListener("resize", () => this.story.drawRoute());
  }
}
