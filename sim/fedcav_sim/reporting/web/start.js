// Puts a run's page together.

const charted = drawCharts();
const loaded = await Run.load();
const player = new Player(loaded);
const chooser = new Chooser(player, loaded.all.length ? new Story(loaded) : null);
const viewLink = new ViewLink(player, chooser);

listLegend(byId("fleet-legend"), timelineLegend(loaded));
if (player.map) listLegend(byId("ground-legend"), groundLegend(loaded));
if (player.map) wireMap(player, chooser);
wireTimeline(player, chooser);
offerPictures(player);
if (chooser.story) chooser.showFirst(chooser.cause);
viewLink.restore();
player.draw();
viewLink.keepUp();
await Promise.all([charted, chooser.story?.charted]);
document.body.dataset.ready = "true";
