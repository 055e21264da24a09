# The parts of scripts/acceptance that compare logits, embeddings and perplexity with a reference.
# shellcheck shell=bash

DENSE=(llama llama-rope-scaled gpt2 qwen2 qwen3)
HYBRIDS=(qwen35 qwen35-d128 qwen35-mtp qwen35-q4_k_m qwen35-unmerged rwkv6qwen2-64 rwkv6qwen2-128 rwkv7 lfm2)
MIXED=(gemma3 gemma4 gemma4-embeddings-only gemma4-mixed qwen3vl qwen3vl-image llama-lora)
EXPERTS=(qwen3moe qwen35moe qwen3next deepseek2 kimi-linear)
SPARSE=(deepseek32 glm-dsa hy_v4 qwen4exp deepseek4)
CASES=("${DENSE[@]}" "${HYBRIDS[@]}" "${MIXED[@]}" "${EXPERTS[@]}")

# matrix FOLDER NAME...: each case on the CPU, the GPU and the baseline, in steps of 1, 7 and 512 rows.
matrix() {
  local name place batch case model extra flags
  for name in "${@:2}"; do
    case=$1/$name model=model.gguf flags=(--attention "${ATTENTION:-auto}")
    [ ! -e "$case/about.json" ] || model=$(python3 -c 'import json, sys; print(json.load(sys.stdin).get("model", "model.gguf"))' <"$case/about.json")
    for extra in mmproj lora; do [ ! -e "$case/$extra.gguf" ] || flags+=("--$extra" "$case/$extra.gguf"); done
    for place in --backend=cpu --backend=gpu --baseline; do
      for batch in 1 7 512; do
        "$WEFT" eval "$case/$model" --input "$case/input.json" --out "$MODELS/logits.npy" $place --batch $batch "${flags[@]}"
        judge logits "$name $place --batch $batch ${ATTENTION:-}" "$MODELS/logits.npy" "$case/logits.npy"
      done
    done
  done
}

conformance() {
  need_cases
  matrix "$CONFORMANCE/models" "${CASES[@]}"
  for ATTENTION in dense sparse; do matrix "$CONFORMANCE/models" "${SPARSE[@]}"; done
}

# The test leaves a model around each type's tensor, which gathers from it and multiplies by it.
quants() {
  need_cases
  WEFT_CONFORMANCE=$CONFORMANCE cargo test --profile "$PROFILE" --locked --test suite -- --include-ignored every_conformance_type
  local names
  mapfile -t names < <(ls "$TARGET/tmp/quants")
  [ ${#names[@]} -gt 0 ] || fail "the test left no models in $TARGET/tmp/quants"
  matrix "$TARGET/tmp/quants" "${names[@]}"
  scripts/build-web
  need_node
  node tests/browser/conformance.js dawn "$TARGET/tmp/quants" "${names[@]}"
}

# each_path dawn|chromium NAME...: through the package, with either path of sparse attention forced.
each_path() {
  local path
  for path in dense sparse; do
    say "the $path path"
    node tests/browser/conformance.js "$1" "$CONFORMANCE/models" "${@:2}" --options "{\"attention\": \"$path\"}"
  done
}

browser() {
  need_cases
  scripts/build-web
  need_node
  need_chromium
  node tests/browser/conformance.js chromium "$CONFORMANCE/models" "${HYBRIDS[@]}"
  each_path chromium hy_v4 deepseek4
}

dawn() {
  need_cases
  scripts/build-web
  need_node
  node tests/browser/conformance.js dawn "$CONFORMANCE/models" "${CASES[@]}"
  each_path dawn "${SPARSE[@]}"
}

turns() {
  need_cases
  WEFT_CONFORMANCE=$CONFORMANCE cargo test --profile "$PROFILE" --locked --test suite -- --include-ignored --nocapture ten_turns_with
}

minilm() {
  local name=sentence-transformers/all-MiniLM-L6-v2 recorded=tests/fixtures/embeddings/minilm.json texts place
  mapfile -d '' texts < <(python3 -c 'import json, sys; print(*json.load(sys.stdin)["texts"], sep="\0", end="\0")' <$recorded)
  for place in --backend=cpu --backend=gpu; do
    "$WEFT" embed $name $place -- "${texts[@]}" >"$MODELS/embeddings.jsonl"
    judge embeddings "MiniLM $place" "$MODELS/embeddings.jsonl" $recorded
  done
  scripts/build-web
  need_node
  need_chromium
  node tests/browser/embeddings.js "$(snapshot $name)" $recorded
}

retrieval() {
  scripts/build-web
  need_node
  need_chromium
  WEFT=$WEFT node tests/browser/retrieval.js
}

# To NMSE 1e-5. llama.cpp's converter leaves Mistral's window out, so that file is one of our own.
checkpoints() {
  local folder name model place
  for folder in tests/fixtures/families/*/; do
    name=$(basename "$folder")
    cp "$folder/converted.gguf" "$MODELS/converted.gguf"
    [ "$name" != mistral ] || "$WEFT" convert "$folder" "$MODELS/converted.gguf" --quant f32
    for model in "$folder" "$MODELS/converted.gguf"; do
      for place in --backend=cpu --backend=gpu --baseline; do
        "$WEFT" eval "$model" --input tests/fixtures/families/expected.json --out "$MODELS/logits.npy" $place
        judge logits "$name $(basename "$model") $place" "$MODELS/logits.npy" "$folder/logits.npy" 1e-5
      done
    done
  done
}

gemma() {
  local file=$MODELS/gemma4-e2b.gguf tables
  [ -e "$file" ] || "$WEFT" synth gemma4-e2b "$file"
  echo '{"input": [2, 262143, 131072, 7, 99999]}' >"$MODELS/input.json"
  "$WEFT" eval "$file" --input "$MODELS/input.json" --out "$MODELS/cpu.npy" --backend cpu
  for tables in memory file; do
    "$WEFT" eval "$file" --input "$MODELS/input.json" --out "$MODELS/logits.npy" --batch 4 --baseline --tables $tables
    judge logits "gemma4-e2b --baseline --tables $tables" "$MODELS/logits.npy" "$MODELS/cpu.npy"
    "$WEFT" bench "$file" --baseline --tables $tables --ctx 4096 -p 0 -n 4 -d 512 -r 1
  done
  scripts/build-web
  need_node
  node tests/browser/large-model.js "$file"
}

families() { scripts/families; }

# The CPU, WGSL and the emulated sidecar side by side: the whole table, then each op of each family.
parity() {
  build_parity
  local folder model
  "$PARITY" --backends webgpu,webgpu-portable,emulated-32,emulated-64 --json "$TARGET/parity.json"
  for folder in tests/fixtures/{,families/,retrieval/}*/; do
    if [ -e "$folder/model.gguf" ]; then model=${folder}model.gguf; elif [ -e "$folder/config.json" ]; then model=$folder; else continue; fi
    say "$model"
    "$PARITY" --backends webgpu,emulated-32,emulated-64 --model "$model" | grep -E 'FAIL|failed'
  done
}

# Whatever it is given is widened first, because llama.cpp rounds activations for quantised weights.
same_perplexity() {
  local file=$MODELS/$1.gguf context=${2:-512} ours theirs backend
  "$LLAMA/llama-quantize" --allow-requantize "$file" "$MODELS/wide.gguf" F32 >/dev/null 2>&1
  theirs=$("$LLAMA/llama-perplexity" -m "$MODELS/wide.gguf" -f LICENSE-APACHE -c "$context" -b "$context" --chunks 2 -dev none 2>&1)
  for backend in ${BACKENDS:-cpu gpu}; do
    ours=$("$WEFT" perplexity "$file" LICENSE-APACHE --ctx "$context" --chunks 2 --backend "$backend" 2>/dev/null)
    judge perplexity "$1 on the $backend" "$ours" "$theirs"
  done
}

# GPT-2 in everything that llama-quantize makes. The smallest types need to know which weights matter.
types() {
  need_llama_cpp
  local wide=$MODELS/gpt2-f16.gguf names type
  "$WEFT" convert openai-community/gpt2 "$wide"
  "$LLAMA/llama-imatrix" -m "$wide" -f README.md -c 256 --chunks 4 --process-output -dev none -o "$MODELS/imatrix.gguf" >/dev/null 2>&1
  names=${TYPES:-$("$LLAMA/llama-quantize" --help | awk '$2 == "or" && !/alias|COPY/ { print $3 }' || true)}
  [ -n "$names" ] || fail "llama-quantize --help lists no types"
  for type in $names; do
    [ -e "$MODELS/gpt2-$type.gguf" ] ||
      "$LLAMA/llama-quantize" --imatrix "$MODELS/imatrix.gguf" "$wide" "$MODELS/gpt2-$type.gguf" "$type" >/dev/null 2>&1
    same_perplexity "gpt2-$type" "${TYPES_CONTEXT:-128}"
  done
}

make_released_models() {
  need_llama_cpp
  "$WEFT" convert "$SMOL" "$MODELS/smollm2-f16.gguf"
  "$WEFT" convert "$SMOL" "$MODELS/smollm2-q8_0.gguf" --quant q8_0
  "$WEFT" convert openai-community/gpt2 "$MODELS/gpt2-f16.gguf"
  "$LLAMA/llama-quantize" "$MODELS/gpt2-f16.gguf" "$MODELS/gpt2-q4_k_m.gguf" Q4_K_M >/dev/null 2>&1
}

precision() {
  make_released_models
  local tuning=$MODELS/int8-tuning.json name backend score exact fast
  # A software adapter takes the 8-bit matmul only if a stored tuning says so.
  WEFT_TUNING=$tuning "$WEFT" tune >/dev/null
  sed -i -E 's/"int8":0/"int8":1/' "$tuning"
  for name in smollm2-q8_0 gpt2-q4_k_m; do
    score=("$WEFT" perplexity "$MODELS/$name.gguf" LICENSE-APACHE --chunks 4)
    exact=$("${score[@]}" --backend cpu --precision exact 2>/dev/null)
    for backend in cpu gpu; do
      fast=$(WEFT_TUNING=$tuning "${score[@]}" --backend $backend --precision fast 2>/dev/null)
      judge precision "$name on the $backend" "$fast" "$exact"
    done
  done
}

perplexity() {
  make_released_models
  local name ours theirs
  same_perplexity smollm2-f16
  same_perplexity smollm2-q8_0
  same_perplexity gpt2-q4_k_m
  # The other families, whose released checkpoints are too large for this.
  for name in llama qwen2 qwen3 qwen35 lfm2; do
    "$WEFT" convert "tests/fixtures/$name" "$MODELS/tiny.gguf" --quant f32
    ours=$("$WEFT" perplexity "$MODELS/tiny.gguf" LICENSE-APACHE --ctx 128 --chunks 8 2>/dev/null)
    theirs=$("$LLAMA/llama-perplexity" -m "$MODELS/tiny.gguf" -f LICENSE-APACHE -c 128 -b 128 --chunks 8 -dev none 2>&1)
    judge perplexity "the $name fixture" "$ours" "$theirs"
  done
}
