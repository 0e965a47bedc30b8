// The web page. Data from the server always goes into text nodes, never into markup.
//
// api.js        requests and polling       held.js     the list of held records, its filter and its pages
// dom.js        elements and the toast     row.js      one row of that list
// pipelines.js  the pipelines' states      causes.js   the counts by reason and error
// overview.js   state, notices, figures    bulk.js     an action on many records
// plot.js       a chart                    message.js  a record's whole message
// controls.js   pause and restart          lookup.js   the explanation of a key

import { showControls } from "./controls.js";
import { showHeldOf } from "./held.js";
import { closeLookUp } from "./lookup.js";
import { closeMessage } from "./message.js";
import { showOverview } from "./overview.js";
import { selected, watchPipelines } from "./pipelines.js";

let shownName = "";

function show() {
  showOverview();
  const pipeline = selected();
  if (!pipeline) return;
  showControls(pipeline);
  if (pipeline.name !== shownName) {
    shownName = pipeline.name;
    closeLookUp();
    closeMessage();
    showHeldOf(pipeline.name);
  }
}

// A switch doesn't wait for the server, so the old pipeline's data is never shown under the new name.
addEventListener("hashchange", show);
watchPipelines(show);
