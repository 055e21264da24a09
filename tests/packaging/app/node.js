import { chat } from './src/chat.js';

const [source, backend] = process.argv.slice(2);
console.log(JSON.stringify(await chat(source, { backend })));
