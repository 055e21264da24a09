# The parts of scripts/acceptance that check dispatches, memory and what is left behind.
# shellcheck shell=bash

counts() {
  local depth flags report
  "$WEFT" synth qwen3.5-0.8b "$MODELS/preset.gguf"
  for depth in 512 16384; do
    flags=(-p 0 -n 4 -d "$depth" -r 1 --json)
    report=$("$WEFT" bench "$SMOL" --quant q8_0 "${flags[@]}")
    judge counts 190 "$report"
    report=$("$WEFT" bench "$MODELS/preset.gguf" "${flags[@]}")
    judge counts 160 "$report"
  done
}

hybrid() {
  need_llama_cpp
  local file=$MODELS/preset.gguf place preset
  "$WEFT" synth qwen3.5-0.8b "$file"
  # A chunked step, then a sequential one.
  echo "{\"input\": [$(seq -s, 248319 -3700 1000)]}" >"$MODELS/input.json"
  for place in --backend=cpu --baseline; do
    "$WEFT" eval "$file" --input "$MODELS/input.json" --out "$MODELS/${place#--}.npy" --batch 64 $place
  done
  judge logits "qwen3.5-0.8b --baseline against the CPU" "$MODELS/baseline.npy" "$MODELS/backend=cpu.npy"
  judge_output hybrid "$WEFT" bench "$file" --baseline -p 0 -n 8 -d 512 -r 1 --json
  for preset in qwen3.5-0.8b:4 qwen3.5-2b:4 qrwkv6-7b:1; do
    "$WEFT" synth "${preset%:*}" "$file" --layers "${preset#*:}"
    "$LLAMA/llama-bench" -m "$file" -p 4 -n 1 -r 1 -dev none >/dev/null 2>&1 || fail "llama.cpp does not run $preset"
    echo "llama.cpp runs ${preset%:*}"
  done
}

memory() {
  scripts/build-web
  need_node
  need_chromium
  "$WEFT" synth qwen3.5-0.8b "$MODELS/preset.gguf"
  node tests/browser/memory.js "$MODELS" preset.gguf
}

soak() {
  scripts/build-web
  need_node
  for name in llama qwen35; do node --expose-gc tests/browser/soak.js $name 1000; done
}

# clean_exits RUNS: a driver that is unloaded as the process ends crashes only now and then, and more often under load.
clean_exits() {
  local statuses once='"$0" check --support --baseline --only "by position" >/dev/null 2>&1; echo $?'
  statuses=$(seq "$1" | xargs -n 1 -P 4 sh -c "$once" "$WEFT")
  judge exits "$1" "$statuses"
}

exits() { clean_exits 1000; }
