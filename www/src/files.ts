/** Finds and downloads a model's files. */

const HUB = 'https://huggingface.co';

export interface ModelFolder {
  gguf: string | undefined;
  open: (name: string) => Promise<Blob | null>;
}

type Progress = (name: string, bytes: number, total: number) => void;

/** `model` is `owner/repo`, `owner/repo/file.gguf`, or the URL of a GGUF file or of a checkpoint's folder. */
export function locate(model: string, onProgress: Progress): ModelFolder {
  const hubId = /^([\w-][\w.-]*\/[\w.-]+)(?:\/(.+\.gguf))?$/i.exec(model);
  if (!hubId && !/^(https?:\/)?\//.test(model)) {
    throw new Error(`${model} is not a URL, or a hub id such as owner/repo or owner/repo/file.gguf`);
  }
  const url = new URL(hubId ? `${HUB}/${hubId[1] ?? ''}/resolve/main/${hubId[2] ?? ''}` : model, location.href);
  const gguf = /[^/]+\.gguf$/i.exec(url.pathname)?.[0];
  if (gguf === undefined && !url.pathname.endsWith('/')) url.pathname += '/';
  return { gguf, open: (name) => download(new URL(`./${name}${url.search}`, url), name, onProgress) };
}

/** The browser keeps a large Blob on disk, and the engine reads it in pieces. */
async function download(url: URL, name: string, onProgress: Progress): Promise<Blob | null> {
  const failed = (cause: unknown): never => {
    throw new Error(`cannot download ${url.href}: ${cause instanceof Error ? cause.message : String(cause)}`);
  };
  const response = await fetch(url).catch(failed);
  if (response.status === 404) return null;
  if (!response.ok || !response.body) return failed(`the server answered ${String(response.status)}`);
  const total = Number(response.headers.get('content-length'));
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      bytes += chunk.length;
      onProgress(name, bytes, total);
      stream.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter)).blob().catch(failed);
}
