// The demo's chat and its check of the device.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { QUESTION, answers, assertFits, call, click, clipboard, configure, copiedAnswer, lookUp } from './demo-page.js';
import { mockChat, open, reload, render as renderIn, send, sent, shows, url } from './demo-page.js';
import { answer as greedy, fixtures } from './fixtures.js';
import { dataUrl } from './vision.js';

test('a model is probed, downloaded and cached, and gives the reference answer', async (t) => {
  const page = await open(t, 'index.html');
  await shows(page, '#device', /WebGPU/);
  await configure(page, { temperature: '0', 'max-tokens': '24' });

  await lookUp(page, '/models/none/');
  await shows(page, '#plan', /config\.json/);
  await lookUp(page, '/models/llama/');
  await shows(page, '#plan-body', /Download\d+ KB\s*Memory[\d.]+ [KM]B\s*Runs onThe CPU/);
  await page.keyboard.press('Enter');
  await send(page, QUESTION);
  assert.equal(await copiedAnswer(page), greedy('llama'));
  assert.match(await page.textContent('.stats'), /^[\d.,]+ tokens\/s · 24 tokens/);
  assert.match(await page.textContent('.answer .note'), /cut at the most tokens/);

  await click(page, 'New chat');
  await send(page, '7 '.repeat(300));
  await shows(page, '.answer .note', /raise the context[^]*Later answers leave this message out/);
  await send(page, QUESTION);
  assert.equal(await copiedAnswer(page), greedy('llama'), 'the turn that failed is left out of the prompt');

  await click(page, 'Models');
  await page.getByRole('button', { name: /^Use .*llama/ }).click();
  await shows(page, '#plan-body', /DownloadNone/);
  await page.getByRole('button', { name: /^Delete .*llama/ }).click();
  await lookUp(page, '/models/llama/');
  await page.waitForSelector('#cache', { state: 'hidden' });
  await shows(page, '#load', 'Download and chat');
});

test('without WebGPU the page says so, and a dropped file answers', async (t) => {
  const page = await open(t, 'index.html', {
    // With no workers the package runs in the page, where WebGPU can be hidden.
    init: () => {
      delete Navigator.prototype.gpu;
      delete window.Worker;
      localStorage.setItem('weft-demo-settings', JSON.stringify({ temperature: '0', maxTokens: '24', context: '-1' }));
    },
  });
  await shows(page, '#device', /WebGPU is not available in this browser[^]*run on the CPU/);
  const dataTransfer = await page.evaluateHandle(async () => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([await (await fetch('/models/rwkv7/model.gguf')).blob()], '<b>.gguf'));
    return transfer;
  });
  await page.dispatchEvent('body', 'drop', { dataTransfer });
  await click(page, 'Load and chat');
  await send(page, QUESTION);
  assert.equal(await copiedAnswer(page), greedy('rwkv7'));
  assert.equal(await page.textContent('#model-name'), '<b>.gguf');
  assert.match(await page.textContent('#notices'), /CPU/);

  await page.goto(new URL('check.html', page.url()).href);
  await shows(page, '#report', /Adapter: none\. WebGPU is not available/);
  assert.equal(await page.isVisible('#run'), false);
});

test('pictures are attached, removed and sent, and a model that cannot see answers the text and takes no more', async (t) => {
  const page = await open(t, 'index.html', { viewport: { width: 360, height: 640 } });
  // In the same browser, since another engine rounds differently.
  const ask = async (content) => {
    const { load } = await import('./weft/dist/index.js');
    const llm = await load('/models/qwen3vl/', { backend: 'cpu', cache: 'none', imagePixels: 512 * 512 });
    const request = { messages: [{ role: 'user', content }], temperature: 0, max_tokens: 24 };
    return (await llm.chat.completions.create(request).finally(llm.dispose)).choices[0].message.content;
  };
  const picture = { type: 'image_url', image_url: { url: dataUrl('wide.png') } };
  const wanted = await page.evaluate(ask, [picture, { type: 'text', text: QUESTION }]);
  assert.notEqual(wanted, greedy('qwen3vl'));

  await configure(page, { temperature: '0', 'max-tokens': '24' });
  await lookUp(page, '/models/qwen3vl/');
  await click(page, 'Download and chat');
  await page.waitForSelector('#prompt');
  const files = ['tall.png', 'wide.png', 'qwen35.npy'].map((name) => `${fixtures}/vision/${name}`);
  await page.setInputFiles('#attached-files', files);
  await shows(page, '#tray-error', /qwen35\.npy is not a picture/);
  await click(page, 'Remove tall.png');
  await assertFits(page);
  await send(page, QUESTION);
  assert.equal(await copiedAnswer(page), wanted);
  assert.deepEqual(
    [await page.locator('#tray canvas').count(), await page.locator('.question canvas').count()],
    [0, 1],
  );

  await click(page, 'Models');
  await lookUp(page, '/models/llama/');
  await click(page, 'Download and chat');
  await send(page, QUESTION);
  await shows(page, '.answer .note', /cannot see pictures, so it was shown only the text/);
  assert.notEqual((await answers(page))[1], '');
  await page.setInputFiles('#attached-files', files[0]);
  await shows(page, '#tray-error', /Choose a model that reads pictures/);
  assert.equal(await page.locator('#tray canvas').count(), 0);
  await page.getByRole('button', { name: 'Edit', exact: true }).first().click();
  await click(page, 'Remove wide.png');
  await click(page, 'Send again');
  assert.equal(await copiedAnswer(page), greedy('llama'));
});

test('a download shows its speed, and can be cancelled and resumed', async (t) => {
  const page = await open(t, 'index.html', { mock: true, viewport: { width: 360, height: 640 } });
  await page.evaluate(() =>
    Object.assign(window.report, { shouldRun: false, reasons: ['it needs <b>more</b> memory'] }),
  );
  await page.getByRole('button', { name: /SmolLM2 135M/ }).click();
  await shows(page, '#plan-body', /500 MB[^]*650 MB[^]*It needs <b>more<\/b> memory\./);
  await click(page, 'Download anyway');
  const load = await call(page, 'load', 0);
  assert.deepEqual(await load.evaluate(({ source, quant }) => [source, quant]), ['HuggingFaceTB/SmolLM2-135M-Instruct', 'Q8_0']);
  await load.evaluate(({ onProgress }) => {
    let loaded = 0;
    setInterval(() => onProgress({ phase: 'download', loaded: (loaded += 1e4), total: 500e6 }), 20);
  });
  await shows(page, '#load-detail', /of 500 MB · .*B\/s · .* left/);
  await assertFits(page);
  await page.keyboard.press('Escape');
  await page.waitForSelector('#loading', { state: 'hidden' });
  await click(page, 'Download anyway');
  await (await call(page, 'load', 1)).evaluate(({ fail }) => fail('io', 'the server answered 503'));
  await shows(page, '#plan-error', 'The server answered 503.');

  const resumed = await page.evaluate(async () => {
    const meter = new (await import('./js/shared/progress.js')).ProgressMeter();
    return [
      [0, 400e6],
      [1000, 402e6],
      [7000, 402e6],
    ].map(([time, loaded]) => meter.describe({ phase: 'download', loaded, total: 500e6 }, time).detail);
  });
  assert.deepEqual(resumed, [
    '400 MB of 500 MB',
    '402 MB of 500 MB · 2.0 MB/s · 49 s left',
    '402 MB of 500 MB · stalled',
  ]);
});

test('reasoning is folded, and a turn can be stopped, made again and edited', async (t) => {
  const page = await mockChat(t, { viewport: { width: 360, height: 640 } });
  await page.check('#think');
  await page.fill('#prompt', 'one');
  await page.keyboard.press('Shift+Enter');
  await page.keyboard.type('two');
  await page.keyboard.press('Enter');
  let chat = await call(page, 'chat', 0);
  assert.equal(await chat.evaluate(({ params }) => params.reasoning_effort), 'medium');
  await chat.evaluate(({ say, think, resolve }) => resolve([think('Hm'), think('m.'), say('**Yes**')]));
  await shows(page, '#announcer', 'Yes');
  assert.deepEqual([await page.textContent('details:not([open])'), await answers(page)], ['ReasoningHmm.', ['Yes']]);

  await send(page, 'three');
  chat = await call(page, 'chat', 1);
  assert.deepEqual(await sent(chat), ['one\ntwo', '**Yes**', 'three']);
  await chat.evaluate(({ think }) => think('Well'));
  await shows(page, 'summary', 'Thinking…');
  const wide = `${'x'.repeat(200)}\n\n\`\`\`\n${'y'.repeat(200)}\n\`\`\`\n\n${'|z'.repeat(30)}\n${'|-'.repeat(30)}\n`;
  await chat.evaluate(({ say }, text) => say(text), wide);
  await page.waitForSelector('.answer table');
  await assertFits(page);
  await page.keyboard.press('Escape');
  await shows(page, '.stats', 'Stopped');

  await click(page, 'Regenerate');
  assert.deepEqual(await sent(await call(page, 'chat', 2)), ['one\ntwo', '**Yes**', 'three']);
  await page.getByRole('button', { name: 'Edit' }).first().click();
  await page.getByLabel('Edit your message').fill('four');
  await page.keyboard.press('Enter');
  assert.deepEqual(await sent(await call(page, 'chat', 3)), ['four']);
  await click(page, 'Stop');
  await page.waitForSelector('#send');
  assert.deepEqual(await answers(page), ['']);
});

test('a lost device, or a change of backend, loads the model again', async (t) => {
  const page = await mockChat(t);
  await send(page, 'one');
  await (await call(page, 'chat', 0)).evaluate(({ fail }) => fail('device', 'the <b>device</b> was lost'));
  await shows(page, '.answer .note', 'The <b>device</b> was lost.');
  await click(page, 'Try again');
  await (await call(page, 'load', 1)).evaluate((load) => load.resolve());
  await (await call(page, 'chat', 1)).evaluate(({ say, resolve }) => resolve(say('Back')));
  await shows(page, '#announcer', 'Back');

  await configure(page, { system: 'Be brief.' });
  await send(page, 'two');
  assert.equal(await (await call(page, 'load', 2)).evaluate((load) => load.resolve() ?? load.backend), 'cpu');
  assert.deepEqual(await (await call(page, 'chat', 2)).evaluate(({ params }) => params.messages[0]), {
    role: 'system',
    content: 'Be brief.',
  });
});

test("a model's text", async (t) => {
  const page = await open(t, 'index.html', { mock: true });
  const render = (...texts) => renderIn(page, ...texts);

  await t.test('shows HTML as text', async () => {
    for (const text of [
      '<script>alert(1)</script>',
      'a <img src=x onerror=alert(1)> b',
      '<svg><a href="/x">x</a></svg>',
      '<!-- c --><style>*{}</style>',
      'a <pre><b>b',
    ]) {
      const shown = await render(text);
      assert.deepEqual([shown.tags, shown.text], ['p', text]);
    }
    assert.equal((await render('&lt;b&gt;&#32;&amp;amp; &notes; `&lt;` \\<i>')).text, '<b> &amp; &notes; &lt; <i>');
    assert.equal((await render('```"><img src=x>\n<b>\n```')).tags, 'div div span button pre code');
  });

  await t.test('links only to the web and to mail, and fetches no image', async () => {
    const targets = [
      'javascript:alert(1)',
      'JaVaScRiPt:x',
      'java&#9;script:x',
      '&#106;avascript:x',
      'data:text/html,x',
      'blob:x',
      'file:///x',
      '/x',
      '//x',
    ];
    for (const target of targets)
      assert.equal((await render(`[a](${target}) ![b](${target}) [c]\n\n[c]: ${target}`)).tags, 'p p', target);
    const shown = await render(`[a](${url}a"onclick="x) ![b](${url}b.png) <mailto:a@example.com>`);
    assert.equal(shown.tags, 'p a a a');
    assert.deepEqual(
      shown.links,
      [`${url}a%22onclick=%22x`, `${url}b.png`, 'mailto:a@example.com'].map((href) => `${href} noopener noreferrer`),
    );
  });

  await t.test('comes out the same streamed as whole', async () => {
    const text = `# T\n\n[r](${url}) *a* ~~b~~\n\n3. x\n   - [x] y\n\n4. z\n\n> q\n\n|h|\n|-:|\n|c|\n\n---\n\`\`\`js\nf()\n\`\`\`\n\nend`;
    const whole = await render(text);
    assert.match(whole.tags, /^h2 p a em del ol li p ul li li p blockquote p div table .* hr div .* code p$/);
    assert.match(whole.text, /☑ y/);
    assert.deepEqual(await render(...[...text].map((_, end) => text.slice(0, end + 1))), whole);
  });

  await t.test('survives deep nesting', async () => {
    assert.equal((await render('a', `${'>'.repeat(10_000)} x`, 'b')).html, '<p>b</p>');
  });
});

test('the check page runs kernels on WebGPU and gives a report', async (t) => {
  const page = await open(t, 'check.html?only=by+position&benchmark=0');
  await click(page, 'Run the checks');
  await page.waitForSelector('#run');
  assert.match(await page.textContent('#verdict'), /^(All \d+ checks|The one check) passed/);
  await click(page, 'Copy report');
  await shows(page, 'button', 'Copied');
  assert.match(
    await clipboard(page),
    /^Weft \d+\.\d+\.\d+.*\nBrowser: .*\nAdapter: [^]*only "by position", no benchmark[^]* passed, worst NMSE/,
  );
});

test('the check page puts failures first, charts kernels, and reports a run that did not end', async (t) => {
  const page = await open(t, 'check.html', { mock: true, viewport: { width: 360, height: 640 } });
  const begin = async (index) => {
    await click(page, 'Run the checks');
    const check = await call(page, 'check', index);
    await check.evaluate(({ onCheck }) => {
      const cases = [
        ['norm', 'a', 1e-9],
        ['matmul', 'b', 0],
        ['matmul', 'c', 'NMSE <b>0.5</b>'],
      ];
      cases.forEach(([op, name, portable], done) =>
        onCheck({ op, name, portable, subgroup: null, passed: name !== 'c' }, done + 1, 200),
      );
    });
    return check;
  };
  const failure = /FAILED matmul: c\n {2}portable: NMSE <b>0.5<\/b>/;

  await begin(0);
  assert.equal(await page.textContent('#count'), '3 of 200');
  await page.keyboard.press('Escape');
  await shows(page, '#verdict', 'Stopped after 3 of 200 checks. 1 failed.');
  const rows = await page.locator('tbody tr:visible').allTextContents();
  assert.deepEqual(rows, [
    'matmul 1 failed, 1 passed',
    'cFailed–',
    'portable: NMSE <b>0.5</b>',
    'b0–',
    'norm 1 passed',
  ]);
  assert.match(await page.textContent('#report'), failure);

  await (await begin(1)).evaluate(({ fail }) => fail('device', 'the device was lost'));
  await shows(page, '#report', /The device was lost\. \(device\)\nLast check to end: matmul: c/);

  await (
    await begin(2)
  ).evaluate(({ resolve }) => {
    const kernels = Array.from({ length: 10 }, (_, index) => ({
      kernel: `k${index}`,
      dispatches: 2,
      ms: index + 1,
      share: (index + 1) / 55,
    }));
    const phase = { tokens: 8, tokensPerSecond: 12.34, kernels };
    resolve({ device: window.report.device, benchmark: { preset: 'tiny', layers: 2, prefill: phase, decode: phase } });
  });
  await shows(page, 'figure', /Decode, 8 tokens12\.3 tokens\/sk910\.0 ms · 18%.*3 others6\.0 ms · 11%$/);
  assert.match(await page.textContent('#report'), /Prompt: 12\.3 tokens\/s over 8 tokens\n +18% +10\.0 ms {2}k9 x2/);
  await assertFits(page);

  const row = /^\| Mock GPU \| Chrome \d+, \w+ \| tiny \| 12\.3 over 8 \| 12\.3 over 8 \| 2 of 3 \| [\d.]+ \|$/;
  await reload(page);
  await shows(page, '#verdict', '1 of 3 checks failed.');
  await shows(page, '#row', row);
  await click(page, 'Copy the row');
  await shows(page, 'button', 'Copied');
  assert.match(await clipboard(page), row);

  const last = await begin(0);
  assert.equal(await last.evaluate(({ benchmarkModel }) => benchmarkModel), 'qwen3.5-0.8b');
  await last.evaluate(({ onCheck }) => onCheck({ op: 'map', name: 'd', portable: 0, subgroup: null, passed: true }, 4, 4));
  await page.keyboard.press('Escape');
  await shows(page, '#verdict', 'Stopped during the benchmark, after 4 of 4 checks.');

  await begin(1);
  await page.reload();
  await shows(page, '#verdict', 'The page crashed or was left after 3 of 200 checks.');
  assert.match(await page.textContent('#report'), failure);
});
