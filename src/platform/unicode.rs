//! Unicode's tables: from crates natively, and in wasm from JavaScript, which has them already.

use std::borrow::Cow;
pub use tables::category;

/// General categories, as finely as tokenizers and templates tell them apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Category {
    Uppercase,
    Lowercase,
    Titlecase,
    Modifier,
    OtherLetter,
    /// A mark that takes no space.
    Accent,
    OtherMark,
    Digit,
    OtherNumber,
    Punctuation,
    Symbol,
    Separator,
    /// Also format and private-use characters.
    Control,
    Unassigned,
}

/// With Unicode's abbreviations.
const CATEGORIES: [(Category, &[&str]); 13] = [
    (Category::Lowercase, &["Ll"]),
    (Category::OtherLetter, &["Lo"]),
    (Category::Uppercase, &["Lu"]),
    (Category::Titlecase, &["Lt"]),
    (Category::Modifier, &["Lm"]),
    (Category::Accent, &["Mn"]),
    (Category::OtherMark, &["Mc", "Me"]),
    (Category::Digit, &["Nd"]),
    (Category::OtherNumber, &["Nl", "No"]),
    (Category::Punctuation, &["P"]),
    (Category::Symbol, &["S"]),
    (Category::Separator, &["Z"]),
    (Category::Control, &["Cc", "Cf", "Co"]),
];

impl Category {
    pub const LETTERS: u16 = Self::OtherLetter.bit() * 2 - 1;
    pub const MARKS: u16 = Self::Accent.bit() | Self::OtherMark.bit();
    pub const NUMBERS: u16 = Self::Digit.bit() | Self::OtherNumber.bit();

    pub const fn bit(self) -> u16 {
        1 << self as u16
    }

    pub fn is_in(self, set: u16) -> bool {
        set & self.bit() != 0
    }

    /// The set that a name such as `L` or `Lu` stands for.
    pub fn named(name: &str) -> u16 {
        CATEGORIES.iter().filter(|known| known.1[0].starts_with(name)).map(|known| known.0.bit()).sum()
    }
}

/// NFC.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { tables::composed(text) }
}

/// NFD.
pub fn decomposed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { tables::decomposed(text).into() }
}

#[cfg(not(target_arch = "wasm32"))]
mod tables {
    use super::{Category, Cow};
    use unicode_normalization::{UnicodeNormalization, is_nfc};
    use unicode_properties::{GeneralCategory::*, UnicodeGeneralCategory};

    pub fn composed(text: &str) -> Cow<'_, str> {
        if is_nfc(text) { text.into() } else { text.nfc().collect() }
    }

    pub fn decomposed(text: &str) -> String {
        text.nfd().collect()
    }

    pub fn category(character: char) -> Category {
        match character.general_category() {
            UppercaseLetter => Category::Uppercase,
            LowercaseLetter => Category::Lowercase,
            TitlecaseLetter => Category::Titlecase,
            ModifierLetter => Category::Modifier,
            OtherLetter => Category::OtherLetter,
            NonspacingMark => Category::Accent,
            SpacingMark | EnclosingMark => Category::OtherMark,
            DecimalNumber => Category::Digit,
            LetterNumber | OtherNumber => Category::OtherNumber,
            ConnectorPunctuation | DashPunctuation | OpenPunctuation | ClosePunctuation | InitialPunctuation
            | FinalPunctuation | OtherPunctuation => Category::Punctuation,
            MathSymbol | CurrencySymbol | ModifierSymbol | OtherSymbol => Category::Symbol,
            SpaceSeparator | LineSeparator | ParagraphSeparator => Category::Separator,
            Control | Format | Surrogate | PrivateUse => Category::Control,
            Unassigned => Category::Unassigned,
        }
    }
}

#[cfg(target_arch = "wasm32")]
mod tables {
    use super::{CATEGORIES, Category, Cow};
    use js_sys::{JsString, RegExp};
    use std::cell::RefCell;

    thread_local! {
        static TESTS: [RegExp; CATEGORIES.len()] =
            CATEGORIES.map(|(_, names)| RegExp::new(&format!(r"[\p{{{}}}]", names.join(r"}\p{")), "u"));
        /// By code point, so that JavaScript is asked once.
        static KNOWN: RefCell<Vec<Option<Category>>> = const { RefCell::new(Vec::new()) };
    }

    pub fn composed(text: &str) -> Cow<'_, str> {
        String::from(JsString::from(text).normalize("NFC")).into()
    }

    pub fn decomposed(text: &str) -> String {
        JsString::from(text).normalize("NFD").into()
    }

    pub fn category(character: char) -> Category {
        let ask = |tests: &[RegExp; CATEGORIES.len()]| {
            let found = tests.iter().position(|test| test.test(character.encode_utf8(&mut [0; 4])));
            found.map_or(Category::Unassigned, |index| CATEGORIES[index].0)
        };
        KNOWN.with_borrow_mut(|known| {
            known.resize(known.len().max(character as usize + 1), None);
            *known[character as usize].get_or_insert_with(|| TESTS.with(ask))
        })
    }
}
