# The parts of scripts/acceptance that check `weft serve`.
# shellcheck shell=bash

# serving PYTHON MODULE ARGUMENT...
serving() { PYTHONPATH=$ROOT/scripts "$1" -m "serving.$2" "${@:3}"; }

served_model() { "$WEFT" convert "$SMOL" "$MODELS/smollm2-q8_0.gguf" --quant q8_0; }

# The clients are those that users would install today, so they are not in the lock file.
clients() {
  local folder=$TOOLS/clients
  need_node
  served_model
  python3 -m venv "$folder/python"
  "$folder/python/bin/pip" install -q --upgrade openai langchain-openai cohere
  npm install --silent --prefix "$folder" {openai,ai,@ai-sdk/openai{,-compatible},@langchain/{core,openai},zod}@latest
  cp scripts/serving/clients.js "$folder/clients.mjs"
  serving "$folder/python/bin/python" clients "$folder/clients.mjs" "$WEFT" serve "$MODELS/smollm2-q8_0.gguf" --backend cpu
  serving "$folder/python/bin/python" cohere_client "$WEFT" serve cross-encoder/ms-marco-MiniLM-L6-v2 --backend cpu
}

load() {
  served_model
  serving python3 load "$WEFT" serve "$MODELS/smollm2-q8_0.gguf" --backend cpu
}

server() {
  need_llama_cpp
  served_model
  serving python3 compare "$WEFT" "$LLAMA/llama-server" "$MODELS/smollm2-q8_0.gguf"
}
