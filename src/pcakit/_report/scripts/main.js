// Starts every part of the page.
import * as files from "files.js";
import * as legend from "legend.js";
import * as loadings from "loadings.js";
import * as menus from "menus.js";
import * as pointer from "pointer.js";
import * as rows from "rows.js";
import * as scatter from "scatter.js";
import * as why from "why.js";

menus.start();
await scatter.start();
performance.mark("plotted");
pointer.start();
legend.start();
why.start();
loadings.start();
const table = rows.start();
files.start(table, scatter.asImage, loadings.asImage);

// Plotly does not follow the paper's size by itself. These sizes fit both A4 and Letter.
window.addEventListener("beforeprint", () => {
  scatter.resize({ width: 660, height: 480 });
  loadings.resize({ width: 420, height: 280 });
});
window.addEventListener("afterprint", () => {
  scatter.resize({});
  loadings.resize({});
});
document.body.dataset.ready = "true";
