# The parts of scripts/acceptance that measure time.
# shellcheck shell=bash

# In several passes, since a shared machine can be slow for longer than one type takes.
matvec() {
  local passes
  passes=$(for _ in 1 2 3 4 5; do "$WEFT" bench --weight-types -r 12 --json; done)
  judge matvec "$passes"
}

sparse() { judge_output sparse "$WEFT" bench --sparse -r 9 --json; }

experts() { judge_output experts "$WEFT" bench --experts -r 5 --json; }

requests() { judge_output requests "$WEFT" bench "$SMOL" --quant q8_0 -p 0 -n 16 --requests 8 --json; }

recurrence() {
  "$WEFT" bench --recurrence
  "$WEFT" synth qwen3.5-0.8b "$MODELS/preset.gguf" --layers 4
  judge_output recurrence "$WEFT" bench "$MODELS/preset.gguf" --baseline -p 512 -n 1 -r 1 --profile --json
}

# prompts MODEL REPEATS ROWS...: a line of JSON for each length.
prompts() {
  local rows
  for rows in "${@:3}"; do "$WEFT" bench "$1" -p "$rows" -n 0 -r "$2" --json; done
}

rows() {
  "$WEFT" convert "$SMOL" "$MODELS/smollm2-q8_0.gguf" --quant q8_0
  local repeats=5
  judge_output rows prompts "$MODELS/smollm2-q8_0.gguf" $repeats 1 2 3 4 5 8 9 12 16 17 32 33 64
}

prefill() {
  "$WEFT" synth "${PRESET:-smollm2-135m}" "$MODELS/layers.gguf" --layers 4
  local repeats=1
  judge_output prefill prompts "$MODELS/layers.gguf" $repeats 512 5120
}

# A task that copies its prompt, and one that has nothing to copy.
speculation() {
  local backend copying
  copying="Repeat this text exactly: $(sed -n '/^Permission/,/conditions:/p' LICENSE-MIT | tr '\n' ' ')"
  for backend in cpu gpu; do
    python3 scripts/bench/time_speculation.py "$WEFT" "$SMOL" --quant q8_0 --backend $backend -- "$copying" "Tell me about looms."
  done
}

# start_once cold|warm CHECKS_FILE: one start, as JSON. With an empty name for the file, the check at load always runs.
start_once() {
  local shaders=$MODELS/start/$1-shaders
  [ "$1" = warm ] || rm -rf "$shaders"
  MESA_SHADER_CACHE_DIR=$shaders WEFT_CHECKS=$2 "$WEFT" bench "$MODELS/smollm2-q8_0.gguf" --start-up -p 32 --json
}

# The four kinds of start take turns, so that a slow minute falls on them all.
start_rounds() {
  local results=$MODELS/start/checks.json cache checked remembered
  rm -rf "$MODELS/start"
  mkdir -p "$MODELS/start"
  # This fills the warm shader cache and the file of results.
  start_once warm "$results" >/dev/null
  for _ in 1 2 3 4 5 6 7; do
    for cache in cold warm; do
      checked=$(start_once $cache "")
      remembered=$(start_once $cache "$results")
      printf '{"cache": "%s", "checked": %s, "remembered": %s}\n' $cache "$checked" "$remembered"
    done
  done
}

start() {
  "$WEFT" convert "$SMOL" "$MODELS/smollm2-q8_0.gguf" --quant q8_0
  judge_output start start_rounds
}

tokenizers() {
  scripts/build-web
  scripts/bench-tokenizers --require
}

speed() { scripts/bench/compare-llama-cpp --require; }

peers() {
  need_llama_cpp
  scripts/build-web
  "$WEFT" convert "$SMOL" "$MODELS/smollm2-q8_0.gguf" --quant q8_0
  "$WEFT" convert "$SMOL" "$MODELS/smollm2-f16.gguf"
  "$LLAMA/llama-quantize" "$MODELS/smollm2-f16.gguf" "$MODELS/smollm2-q4_k_m.gguf" Q4_K_M >/dev/null 2>&1
  "$WEFT" synth qwen3.5-0.8b "$MODELS/preset.gguf"
  scripts/peers/compare "$MODELS/smollm2-q8_0.gguf" --require 2,3
  scripts/peers/compare "$MODELS/smollm2-q4_k_m.gguf" --require 2,3
  scripts/peers/compare "$MODELS/preset.gguf" --require 2,2
  "$WEFT" convert openai-community/gpt2 "$MODELS/gpt2-f16.gguf"
  "$LLAMA/llama-quantize" "$MODELS/gpt2-f16.gguf" "$MODELS/gpt2-q4_k_m.gguf" Q4_K_M >/dev/null 2>&1
  local model threads
  for model in smollm2-{q8_0,q4_k_m,f16} gpt2-q4_k_m; do
    for threads in 1 2; do scripts/peers/compare --cpu "$MODELS/$model.gguf" -t $threads -p 128 -n 32 --require 1,1; done
  done
}

embedding() {
  scripts/build-web
  scripts/peers/compare-embeddings
}
