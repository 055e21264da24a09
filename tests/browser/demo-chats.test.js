// Conversations in the demo: what is kept, what the model is shown, and how it looks on a phone.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { QUESTION, answers, assertFits, call, chatWith, click, configure, copiedAnswer, mockChat } from './demo-page.js';
import { open, ready, reload, render, secondTab, send, sent, shows } from './demo-page.js';
import { answer, expected, fixtures } from './fixtures.js';

async function answerWith(page, index, text) {
  await (await call(page, 'chat', index)).evaluate(({ say, resolve }, text) => resolve(say(text)), text);
  await page.waitForSelector('#send');
}

test('a conversation outlasts the links of the header, and is listed, exported and deleted', async (t) => {
  const page = await chatWith(t, 'llama/');
  await send(page, QUESTION);
  await copiedAnswer(page);
  await page.fill('#prompt', 'A draft');
  for (const name of ['Chat', 'Check this device', 'Chat']) await page.getByRole('link', { name, exact: true }).click();
  await ready(page);
  assert.deepEqual([await copiedAnswer(page), await page.inputValue('#prompt')], [answer('llama'), 'A draft']);

  await click(page, 'New chat');
  await send(page, '<b>Second</b>');
  await copiedAnswer(page);
  await click(page, 'History');
  const [download] = await Promise.all([page.waitForEvent('download'), click(page, `Export ${QUESTION}`)]);
  assert.equal(readFileSync(await download.path(), 'utf8'), `## You\n\n${QUESTION}\n\n## The model\n\n${answer('llama')}\n`);
  await click(page, `Delete ${QUESTION}`);
  await click(page, `Undo ${QUESTION}`);
  await click(page, 'Delete <b>Second</b>');
  await click(page, `Open ${QUESTION}`);
  await shows(page, '.question', QUESTION);
  await reload(page);
  await click(page, 'History');
  await shows(page, '#history-list', QUESTION);
  assert.equal(await page.locator('#history-list li').count(), 1);
});

test('two tabs lose neither their turns nor their settings', async (t) => {
  const page = await chatWith(t, 'llama/');
  await send(page, 'One');
  await copiedAnswer(page);
  const other = await secondTab(page);
  await click(other, 'History');
  await click(other, 'Open One');
  for (const [tab, text] of [[page, 'Left'], [other, 'Right']]) {
    await send(tab, text);
    await shows(tab, '#turns > :nth-child(2) .again', 'Regenerate');
  }
  await click(other, 'History');
  await other.locator('#history-list li', { hasText: '2 messages' }).nth(1).waitFor();
  await click(other, 'Close');

  await click(other, 'Settings');
  await configure(page, { system: 'Be brief.' });
  await other.fill('#max-tokens', '7');
  await click(other, 'Save');
  await click(page, 'Settings');
  assert.deepEqual([await page.inputValue('#system'), await page.inputValue('#max-tokens')], ['Be brief.', '7']);
});

test('a full context drops old turns, with a note', async (t) => {
  const page = await chatWith(t, 'llama/', { fields: { context: '96', 'max-tokens': '' } });
  await send(page, QUESTION);
  await shows(page, '.answer .note', /where the context of 96 tokens ends/);
  await send(page, 'Hi');
  await shows(page, '.answer .note', /not shown the oldest 2 messages/);
  assert.notEqual((await answers(page))[1], '');
});

test('a stopped or failed message still reaches the model, and a failed retry keeps the answer', async (t) => {
  const page = await mockChat(t);
  await send(page, 'one');
  const first = await call(page, 'chat', 0);
  const advised = await first.evaluate(({ params }) => [params.temperature, params.top_p, window.calls.load[0].sampling]);
  assert.deepEqual(advised, [0.2, 0.9, 'model']);
  await first.evaluate(({ onPromptProgress }) => onPromptProgress({ loaded: 128, total: 1100 }));
  await shows(page, '.stats', 'Reading… 128 of 1,100 tokens');
  await page.fill('#prompt', 'two');
  await page.dblclick('#stop', { delay: 60 });
  await shows(page, '.stats', 'Stopped');
  assert.deepEqual([await page.inputValue('#prompt'), await answers(page)], ['two', ['']]);

  await click(page, 'Send');
  await (await call(page, 'chat', 1)).evaluate(({ fail }) => fail('non_finite'));
  await page.waitForSelector('#send');
  await send(page, 'three');
  assert.deepEqual(await sent(await call(page, 'chat', 2)), ['one\n\ntwo\n\nthree']);
  await answerWith(page, 2, 'Kept');

  await click(page, 'Regenerate');
  await (await call(page, 'chat', 3)).evaluate(({ say, fail }) => fail('non_finite', say('Half') ?? 'it broke'));
  await shows(page, '.answer .note', 'It broke.');
  await send(page, 'four');
  assert.deepEqual(await sent(await call(page, 'chat', 4)), ['one\n\ntwo\n\nthree', 'Kept', 'four']);
});

test("a model's signs and digits stay, and its maths is maths", async (t) => {
  const page = await open(t, 'index.html', { mock: true });
  const literal = ['2*3*4 = 12.', '3~5 days and 7~9 days', '[Answer]: Paris', '123456.', '42.', '1984. A year', '__init__'];
  for (const text of [...literal, 'a**2 + b**2', '(a)*(b)*(c)', '*.js and *.ts', '$5 and $7, or $5-$7', 'x~y~z']) {
    const shown = await render(page, text);
    assert.deepEqual([shown.tags, shown.text], ['p', text]);
  }
  assert.equal((await render(page, '*a* **b** __c d__ ~~e~~ 这是**好**的 f *g*.')).tags, 'p em strong strong del strong em');
  assert.match((await render(page, '7. a\n3. b')).html, /value="7".*value="3"/);
  await render(page, 'So:\n\\[\n\\frac{a}{b}\n= c\n\\]\nand \\(\\frac12\\), $\\frac{x_1}{y_1}$, $$\\frac34$$ $\\nonsense{$ `$a$`');
  await page.locator('mfrac').nth(3).waitFor();
  assert.match(await page.locator('.markdown').last().textContent(), /\$\\nonsense\{\$ \$a\$$/);
});

test('on a phone, Enter adds a line, code reads from the left, and the conversation stays in view', async (t) => {
  const page = await mockChat(t, { viewport: { width: 390, height: 380 }, hasTouch: true, isMobile: true });
  await send(page, 'one');
  assert.equal(await page.inputValue('#prompt'), 'one\n');
  await click(page, 'Send');
  await answerWith(page, 0, 'مرحبا `f(x);`\n\n```js\nf(x);\n```');
  const direction = (selector) => page.$eval(selector, (element) => getComputedStyle(element).direction);
  assert.deepEqual(await Promise.all(['.answer > .markdown p', '.answer p code', '.answer pre'].map(direction)), ['rtl', 'ltr', 'ltr']);

  await page.fill('#prompt', 'line\n'.repeat(9));
  for (const [height, fontSize] of [[380, '16px'], [800, '32px']]) {
    await page.setViewportSize({ width: 390, height });
    await page.evaluate((fontSize) => (document.documentElement.style.fontSize = fontSize), fontSize);
    const [scroller, button] = await Promise.all(['#scroller', '#send'].map((id) => page.locator(id).boundingBox()));
    assert.ok(scroller.height >= 0.4 * height && button.y + button.height <= height, JSON.stringify([scroller, button]));
    await assertFits(page);
  }
  await click(page, 'Models');
  await assertFits(page);
});

test('a text file gives passages, which the answer lists and the conversation keeps', async (t) => {
  const page = await chatWith(t, 'qwen35/', { fields: { 'search-model': '/models/bert/' } });
  const wanted = 'the weaver threads a weft through each warp while her old loom holds every yarn';
  const text = ['1 22 333 4444 '.repeat(6), '', wanted, '', 'fn main() {} '.repeat(7)].join('\n');
  await page.setInputFiles('#attached-files', { name: '<i>.txt', mimeType: 'text/plain', buffer: Buffer.from(text) });
  await shows(page, '#text-files', '<i>.txt');
  await send(page, wanted);
  await click(page, 'Not now');
  await shows(page, '.answer .note', /has not been downloaded/);
  await click(page, 'Try again');
  await page.getByRole('button', { name: /^Download \d/ }).click();
  await copiedAnswer(page);
  await reload(page);
  assert.equal(await page.locator('.passages details').first().textContent(), `[1] <i>.txt, line 3${wanted}`);
  await shows(page, '#text-files', '<i>.txt');
});

test('a recording becomes a draft or a transcript, and so does the microphone', async (t) => {
  const init = () => {
    navigator.mediaDevices.getUserMedia = async () => {
      const context = new AudioContext();
      const [tone, microphone] = [context.createOscillator(), context.createMediaStreamDestination()];
      tone.connect(microphone);
      tone.start();
      return microphone.stream;
    };
  };
  const page = await chatWith(t, 'llama/', { init, fields: { 'speech-model': '/models/whisper/' } });
  const { cases } = expected('whisper');
  await page.setInputFiles('#attached-files', `${fixtures}/whisper/short.flac`);
  await page.getByRole('button', { name: /^Download \d/ }).click();
  await page.waitForSelector('#dictate[aria-pressed=false]');
  const heard = cases[0].segments[0].text;
  assert.equal(await page.inputValue('#prompt'), heard);

  await click(page, 'Dictate');
  await shows(page, '#tray-status', /Listening… \w/);
  await click(page, 'Dictate');
  await page.waitForSelector('#dictate[aria-pressed=false]');
  assert.match(await page.inputValue('#prompt'), new RegExp(`^${heard} \\w`));

  await page.getByRole('link', { name: 'Transcribe' }).click();
  await page.waitForSelector('#model option', { state: 'attached' });
  await page.setInputFiles('#recording', `${fixtures}/whisper/long.flac`);
  await shows(page, '#status', /of sound took/);
  await page.setInputFiles('#recording', `${fixtures}/whisper/config.json`);
  await shows(page, '#status', /damaged/);
  const [download] = await Promise.all([page.waitForEvent('download'), click(page, 'Save subtitles')]);
  assert.equal(download.suggestedFilename(), 'long.srt');
  assert.ok(readFileSync(await download.path(), 'utf8').startsWith(`1\n00:00:00,140 --> 00:00:01,680\n${cases[5].segments[0].text}\n`));
});
