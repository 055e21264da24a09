//! Takes the indentation and the lines of comment out of a shader's template at compile time, so that a page does not
//! download them. Line numbers stay as they are.

/// The template at `$source`, a constant string, as one.
macro_rules! minified {
    ($source:expr) => {{
        const LENGTH: usize = $crate::gpu::minify::copy($source, &mut []);
        const BYTES: [u8; LENGTH] = {
            let mut bytes = [0; LENGTH];
            $crate::gpu::minify::copy($source, &mut bytes);
            bytes
        };
        match str::from_utf8(&BYTES) {
            Ok(text) => text,
            Err(_) => panic!("only whole characters are left out"),
        }
    }};
}
#[cfg(target_arch = "wasm32")]
pub(crate) use minified;

/// Writes as much of what is kept as `output` holds, and returns the length of all of it.
pub const fn copy(source: &str, output: &mut [u8]) -> usize {
    let mut rest = source.as_bytes();
    let mut length = 0;
    let mut starts_line = true;
    let mut in_comment = false;
    while let [byte, after @ ..] = rest {
        in_comment |= starts_line && matches!(rest, [b'/', b'/', ..]);
        in_comment &= *byte != b'\n';
        let is_indentation = starts_line && *byte == b' ';
        if !in_comment && !is_indentation {
            if length < output.len() {
                output[length] = *byte;
            }
            length += 1;
        }
        starts_line = is_indentation || *byte == b'\n';
        rest = after;
    }
    length
}

#[cfg(test)]
mod tests {
    #[test]
    fn keeps_code_and_jinjas_floor_division() {
        assert_eq!(
            minified!("// Σ\nfn f() {\n    // why\n    x = {{ a // 4 }};\n}"),
            "\nfn f() {\n\nx = {{ a // 4 }};\n}"
        );
    }
}
