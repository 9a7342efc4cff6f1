// The weather and the outages in words: as they stand at a time, and each change.

/** Such as "rain, night in centre and harbour", for each of the conditions in these districts. */
function conditionsIn({ conditions }, districts) {
  const alike = Map.groupBy(
    districts.filter((district) => conditions[district]),
    (district) => conditions[district],
  );
  return [...alike].map(([words, own]) => {
    const names = own.map((district) => DATA.sky.districts[district].name);
    return own.length === conditions.length ? `${words} everywhere` : `${words} in ${listed(names)}`;
  });
}

function situationAt(run, time_s) {
  const down = run.sitesDownAt(time_s).map(({ name }) => name);
  const conditions = conditionsIn(run.skyAt(time_s), [...DATA.sky.districts.keys()]);
  return [
    `Model version ${number(run.tracks.version[run.frameAt(time_s)])}.`,
    down.length ? `Down: ${listed(down)}.` : "",
    conditions.length ? `Conditions: ${conditions.join("; ")}.` : "",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Each time at which something changes, with its words, in order. */
function eventsOf({ atlas }) {
  const { spells, districts } = DATA.sky;
  const edges = ({ start_s, end_s }, name, [begins, ends]) => [
    [start_s, `${name} ${begins}`],
    [end_s ?? Infinity, `${name} ${ends}`],
  ];
  const events = [
    ...atlas.outages.flatMap((outage) => edges(outage, atlas.sites[outage.site].name, ["goes down", "is back"])),
    ...atlas.dead_zones.flatMap((zone) => edges(zone, "a dead zone", ["begins", "ends"])),
    ...spells.slice(1).flatMap((spell, before) => {
      const changed = [...districts.keys()].filter((one) => spell.conditions[one] !== spells[before].conditions[one]);
      return conditionsIn(spell, changed).map((words) => [spell.start_s, words]);
    }),
  ].filter(([time_s]) => 0 < time_s && time_s <= DATA.duration_s);
  const together = Map.groupBy(
    events.sort(([a], [b]) => a - b),
    ([time_s]) => time_s,
  );
  return [...together].map(([time_s, own]) => [time_s, [...new Set(own.map(([, words]) => words))].join("; ")]);
}
