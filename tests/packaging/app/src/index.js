import { chat } from './chat.js';

window.chat = chat;
