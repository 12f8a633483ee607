// Starts the page. page.py joins the modules into one script, so top-level names must be unique.

import { openSection, refresh } from "./actions.js";
import { setUpGestures } from "./gestures.js";
import { setUpLegend } from "./legend.js";
import { setUpMap } from "./map.js";
import { offlineSource } from "./offline.js";
import { setUpPanel } from "./panel.js";
import { setUpSaving } from "./saving.js";
import { setUpSearch } from "./search.js";
import { servedSource } from "./served.js";
import { overview, state } from "./state.js";
import { setUpTables } from "./tables.js";
import { setUpToolbar } from "./toolbar.js";

state.source = overview.live ? servedSource() : offlineSource(refresh);
setUpMap();
setUpGestures();
setUpToolbar();
setUpLegend();
setUpSearch();
setUpPanel();
setUpTables();
setUpSaving();
openSection(0);
