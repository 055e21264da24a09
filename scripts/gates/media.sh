# shellcheck shell=bash
# Released models that hear and see.

RECORDING=/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0880.wav

# TRANSFORMERS_PYTHON names a Python that has the packages already.
media() {
  local python=${TRANSFORMERS_PYTHON:-$TOOLS/transformers/bin/python}
  if [ ! -x "$python" ]; then
    python3 -m venv "$TOOLS/transformers"
    "$python" -m pip install -q torch torchvision transformers soundfile pillow
  fi
  { have espeak-ng && have sox && have ffmpeg && [ -d /usr/share/pocketsphinx/test ]; } ||
    apt_install espeak-ng sox ffmpeg pocketsphinx-testdata
  "$python" -m scripts.media "$1" "$WEFT" "$MODELS"
}

speech() { media speech; }

pictures() { media pictures; }

transcription() {
  [ -n "${WHISPER_CPP:-}" ] || conda_env whisper.cpp whisper.cpp || fail "set WHISPER_CPP to the folder of whisper-cli"
  WHISPER_CPP=${WHISPER_CPP:-$TOOLS/whisper.cpp/bin} media whisper_cpp
}

need_media_models() {
  [ -e "$MODELS/word.png" ] || pictures
  "$WEFT" pull HuggingFaceTB/{SmolLM2-135M,SmolVLM-256M}-Instruct openai/whisper-tiny sentence-transformers/all-MiniLM-L6-v2
  scripts/build-web --if-missing
  need_node
  need_chromium
}

tarball() {
  need_media_models
  node tests/packaging/real-media.js "$(snapshot openai/whisper-tiny)" "$RECORDING" \
    "$(snapshot HuggingFaceTB/SmolVLM-256M-Instruct)" "$MODELS/word.png"
}

# The screenshots go to target/screenshots.
demo() {
  need_media_models
  scripts/build-demo
  node tests/browser/real-demo.js "$MODELS/word.png" "$RECORDING" "$TARGET/screenshots"
}
