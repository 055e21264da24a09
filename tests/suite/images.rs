use crate::support::*;
use serde_json::json;
use weft_llm::internals::image::{Preparation, patches};
use weft_llm::internals::models::synth;
use weft_llm::internals::text::Tokenizer;
use weft_llm::internals::text::import::describe_synthetic;
use weft_llm::{ErrorKind, Image};

fn preparation(of: &str) -> Preparation {
    let given = &expected("images")[of]["preparation"];
    let number = |name: &str| given[name].as_u64().unwrap() as u32;
    let channels = |name: &str| serde_json::from_value(given[name].clone()).unwrap();
    Preparation {
        patch: number("patch"),
        merge: number("merge"),
        min_pixels: number("min_pixels"),
        max_pixels: number("max_pixels"),
        mean: channels("mean"),
        deviation: channels("deviation"),
    }
}

fn plain(width: u32, height: u32) -> Image {
    Image::from_rgba(width, height, [10, 128, 250, 255].repeat(width as usize * height as usize)).unwrap()
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(fixture("images").join(name)).unwrap()
}

#[test]
fn files_of_every_kind_give_the_reference_processors_patches() {
    let preparation = preparation("files");
    let reference = read_npy(fixture("images").join("patches.npy"));
    let mut rest = &reference[..];
    for (name, grid) in expected("images")["files"]["grids"].as_object().unwrap() {
        let actual = patches(&Image::open(fixture("images").join(name)).unwrap(), &preparation).unwrap();
        assert_eq!(actual.grid[..], ids(grid), "{name}");
        let wanted = rest.split_off(..actual.values.len()).unwrap();
        let levels = actual.values.iter().zip(wanted).enumerate().map(|(index, (actual, wanted))| {
            let channel = index / preparation.patch.pow(2) as usize % 3;
            (actual - wanted).abs() * preparation.deviation[channel] * 255.0
        });
        // In levels of 255. JPEG decoders may round differently.
        let worst = levels.max_by(f32::total_cmp).unwrap();
        let tolerance = if name.ends_with(".jpg") { 2.0 } else { 0.0 };
        assert!(worst <= tolerance + 1e-3, "{name} is off by {worst} levels");
    }
    assert!(rest.is_empty());
}

#[test]
fn tiny_and_huge_pictures_get_the_reference_grid_and_keep_their_colour() {
    let preparation = preparation("sizes");
    for case in expected("images")["sizes"]["grids"].as_array().unwrap() {
        let size = &case[0];
        let grid = &case[1];
        let actual = patches(&plain(ids(size)[0], ids(size)[1]), &preparation).unwrap();
        assert_eq!(actual.grid[..], ids(grid), "{size}");
        for (index, plane) in actual.values.chunks(256).enumerate() {
            let level = |value: &f32| (value * preparation.deviation[index % 3] + preparation.mean[index % 3]) * 255.0;
            assert!(plane.iter().all(|value| level(value).round() == [10.0, 128.0, 250.0][index % 3]), "{size}");
        }
    }
}

#[test]
fn no_shape_passes_the_pixel_budget() {
    for (width, height) in [(1, 1), (200, 1), (3, 599), (33, 31), (3000, 15), (700, 900)] {
        for max_pixels in [1024, 1025, 3000, 4096, 65536, 70000] {
            let [rows, columns] =
                Preparation { max_pixels, ..preparation("sizes") }.grid(&plain(width, height)).unwrap();
            assert!((1024..=max_pixels).contains(&(rows * columns * 256)), "{width}×{height} in {max_pixels}");
        }
    }
    assert_mentions(patches(&plain(201, 1), &preparation("sizes")).unwrap_err(), "at most 200 times");
    let too_few = Preparation { max_pixels: 1023, ..preparation("sizes") };
    assert_mentions(patches(&plain(8, 8), &too_few).unwrap_err(), "one row covers 32×32");
}

#[test]
fn what_cannot_be_decoded_is_refused_by_cause() {
    for (bytes, kind, cause) in [
        (&b""[..], ErrorKind::InvalidInput, "empty"),
        (b"Dear reader,", ErrorKind::InvalidInput, "not a PNG, JPEG"),
        (b"<!doctype html><html><svg>", ErrorKind::InvalidInput, "HTML"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", ErrorKind::Unsupported, "HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0avifmif1", ErrorKind::Unsupported, "AVIF"),
        (b"<?xml version=\"1.0\"?>\n<svg/>", ErrorKind::Unsupported, "SVG"),
        (b"II*\0\x08\0\0\0", ErrorKind::Unsupported, "TIFF"),
    ] {
        let error = Image::decode(bytes).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_mentions(error, cause);
    }
    for name in ["reduced.png", "orientation-6.jpg", "progressive.jpg", "lossy.webp", "lossless.webp", "plain.bmp"] {
        let bytes = file(name);
        for kept in [20, bytes.len() / 2, bytes.len() * 9 / 10] {
            assert_mentions(Image::decode(&bytes[..kept]).expect_err(name), "truncated");
        }
    }
    assert_mentions(Image::open("no-such.png").unwrap_err(), "no-such.png");
    assert_mentions(Image::from_rgba(2, 2, vec![0; 12]).unwrap_err(), "16 bytes of RGBA, not 12");
    assert_mentions(Image::from_rgba(0, 2, vec![]).unwrap_err(), "empty");

    let photo = file("orientation-6.jpg");
    assert_eq!(Image::decode(&[&photo[..], b"a video"].concat()).unwrap(), Image::decode(&photo).unwrap());
}

#[test]
fn the_limits_apply_before_anything_is_decoded() {
    let mut bitmap = file("plain.bmp");
    bitmap[18..26].copy_from_slice(bytemuck::cast_slice(&[8193u32, 8192]));
    assert_mentions(Image::decode(&bitmap).unwrap_err(), "8193×8192, over the limit of 67108864 pixels");
    assert_mentions(Image::from_rgba(u32::MAX, u32::MAX, vec![]).unwrap_err(), "over the limit");
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len((256 << 20) + 1).unwrap();
    assert_mentions(Image::open(sparse.path()).unwrap_err(), "256 MiB");
}

#[test]
fn the_synthetic_vision_model_has_a_place_for_a_picture_in_its_prompt() {
    let mut metadata = synth::preset("qwen3-vl-2b").unwrap().container(Some(1), None).unwrap().metadata;
    describe_synthetic(300, &mut metadata);
    let tokenizer = Tokenizer::new(&metadata).unwrap().into();
    let stage = crate::answers::Stage::new(metadata.text("tokenizer.chat_template").unwrap().unwrap(), &tokenizer);
    let messages = json!([{ "role": "user", "content": [{ "type": "image" }, { "type": "text", "text": "a" }] }]);
    let (text, tokens) = stage.prompt(&messages, &Default::default());
    assert_eq!((&*text, &tokens[..3]), ("<|vision_start|><|image_pad|><|vision_end|>a\n", &[297, 298, 299][..]));
}
