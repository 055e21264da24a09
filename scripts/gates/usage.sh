# The parts of scripts/acceptance that use Weft as its users do: answers, examples, packages and platforms.
# shellcheck shell=bash

QUESTION="What is the capital of France?"

says_paris() {
  local answer
  answer=$("${@:2}")
  echo "$1: $answer"
  [[ $answer == *Paris* ]] || fail "$1 did not answer Paris"
}

answers() {
  says_paris lavapipe "$WEFT" run "$SMOL" "$QUESTION" --backend gpu --temperature 0
  says_paris "no adapter" env VK_DRIVER_FILES=/dev/null scripts/chat "$QUESTION" --temperature 0
  scripts/build-web
  need_node
  need_chromium
  says_paris Chromium node tests/browser/real-model.js "$(snapshot "$SMOL")" "$QUESTION"
}

# The tarball, on the GPU of old and new browsers.
browsers() {
  local version
  "$WEFT" run "$SMOL" "$QUESTION" --backend cpu --temperature 0 >/dev/null
  scripts/build-web
  need_node
  need_chromium
  local ask=(node tests/packaging/real-model.js "$(snapshot "$SMOL")" "$QUESTION")
  for version in "${FIREFOXES[@]}"; do
    use_firefox "$version"
    says_paris "Firefox ($version)" "${ask[@]}" firefox
  done
  says_paris "Chromium, as an old one" "${ask[@]}" old-chromium
}

schemas() { scripts/check-schemas; }

# prints PATTERN COMMAND...
prints() {
  local output
  output=$("${@:2}")
  echo "$output"
  [[ $output =~ $1 ]] || fail "${*:2} did not print $1"
}

# SmolLM2 has no tools, so the tool loop runs only in scripts/test, on a seeded model.
examples() {
  local minilm=sentence-transformers/all-MiniLM-L6-v2 reranker=cross-encoder/ms-marco-MiniLM-L6-v2
  prints 'frames drawn' cargo run -q --profile "$PROFILE" --locked --example shared_device
  "$WEFT" embed $minilm a >/dev/null
  "$WEFT" pull $reranker
  scripts/build-web
  need_node
  need_chromium
  prints 'Maria.*34.*Lisbon' node examples/js/extract.js "$(snapshot "$SMOL")"
  prints '^0\.[0-9]+ To get your money' node examples/js/search.js "$(snapshot $minilm)" "Can I be refunded?" "$(snapshot $reranker)"
  prints 'Tone: Positive' node tests/browser/real-extension.js "$(snapshot "$SMOL")" "What a lovely day!"
}

packages() {
  scripts/build-web
  scripts/check-packages
}

platforms() { scripts/check-platforms; }

compilers() { scripts/check-compilers; }
