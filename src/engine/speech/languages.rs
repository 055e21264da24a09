//! The English names of Whisper's languages. OpenAI's API answers with them.

/// A code, then its name, with `_` for a space.
const NAMES: &str = "af afrikaans am amharic ar arabic as assamese az azerbaijani ba bashkir be belarusian bg bulgarian \
    bn bengali bo tibetan br breton bs bosnian ca catalan cs czech cy welsh da danish de german el greek en english \
    es spanish et estonian eu basque fa persian fi finnish fo faroese fr french gl galician gu gujarati ha hausa \
    haw hawaiian he hebrew hi hindi hr croatian ht haitian_creole hu hungarian hy armenian id indonesian is icelandic \
    it italian ja japanese jw javanese ka georgian kk kazakh km khmer kn kannada ko korean la latin lb luxembourgish \
    ln lingala lo lao lt lithuanian lv latvian mg malagasy mi maori mk macedonian ml malayalam mn mongolian mr marathi \
    ms malay mt maltese my myanmar ne nepali nl dutch nn nynorsk no norwegian oc occitan pa punjabi pl polish ps pashto \
    pt portuguese ro romanian ru russian sa sanskrit sd sindhi si sinhala sk slovak sl slovenian sn shona so somali \
    sq albanian sr serbian su sundanese sv swedish sw swahili ta tamil te telugu tg tajik th thai tk turkmen tl tagalog \
    tr turkish tt tatar uk ukrainian ur urdu uz uzbek vi vietnamese yi yiddish yo yoruba yue cantonese zh chinese";

/// Those that are written without spaces between words.
pub const UNSPACED: [&str; 6] = ["ja", "lo", "my", "th", "yue", "zh"];

fn pairs() -> impl Iterator<Item = (&'static str, &'static str)> {
    NAMES.split(' ').step_by(2).zip(NAMES.split(' ').skip(1).step_by(2))
}

pub fn language_name(code: &str) -> String {
    pairs().find(|pair| pair.0 == code).map_or(code, |pair| pair.1).replace('_', " ")
}

/// For a name, a code, or a tag such as `pt-BR`.
pub fn code_of(given: &str) -> String {
    let given = given.trim().to_ascii_lowercase();
    let named = pairs().find(|pair| pair.1 == given.replace(' ', "_")).map(|pair| pair.0);
    match named.or(given.split(['-', '_']).next()).unwrap_or_default() {
        // Browsers use these tags.
        "nb" => "no",
        "jv" => "jw",
        "fil" => "tl",
        code => code,
    }
    .into()
}
