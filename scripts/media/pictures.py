"""SmolVLM's greedy answers against transformers', with one tile and with many."""

from pathlib import Path

import torch
import transformers
from PIL import Image, ImageDraw, ImageFont

from .clips import run

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
WORD = "Harbour"
TOKENS = 24
# Each with what its answer must hold.
QUESTIONS = {
    "What word is printed in the picture, and what else is there?": WORD,
    "Describe the picture in detail, with the word that is printed in it.": "",
}


def draw(path: Path) -> None:
    picture = Image.new("RGB", (900, 300), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((60, 80), WORD, "black", ImageFont.load_default(120))
    pen.ellipse((660, 60, 840, 240), "red")
    picture.save(path)


def agrees(weft: str, folder: Path, question: str, wanted: str) -> bool:
    path = folder / "word.png"
    draw(path)
    model = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    is_met = True
    for is_split, flags in [(False, ["--image-pixels=262144"]), (True, [])]:
        inputs = processor(text=text, images=[Image.open(path)], do_image_splitting=is_split, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=TOKENS)[0, length:]
        theirs = processor.decode(tokens, skip_special_tokens=True).strip()
        greedy = ["--temperature=0", f"--max-tokens={TOKENS}", "--precision=exact"]
        ours = run(weft, "run", MODEL, question, "--image", path, *greedy, *flags).strip()
        print(f"{length} tokens: {ours!r}, transformers {theirs!r}", flush=True)
        is_met &= ours == theirs and wanted in ours
    return is_met


def compare(weft: str, folder: Path) -> bool:
    return all(agrees(weft, folder, question, wanted) for question, wanted in QUESTIONS.items())
