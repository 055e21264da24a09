import * as weft from '/weft/dist/index.js';

globalThis.weft = weft;
