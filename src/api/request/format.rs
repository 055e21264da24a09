//! `response_format`. The engine judges the schema, the expression or the grammar itself.

use crate::api::fields::{FLAG, Fields, OBJECT, TEXT};
use crate::error::Result;
use crate::text::Format;

pub fn read(request: &Fields) -> Result<Option<Format>> {
    if !request.has("response_format") {
        return Ok(None);
    }
    let fields = request.inside("response_format")?;
    let kind = fields.type_among(&["text", "json_object", "json_schema", "regex", "grammar"])?;
    let format = match kind {
        "text" => None,
        "json_object" => Some(Format::Json),
        "json_schema" => Some(read_schema(&fields.inside(kind)?)?),
        "regex" => Some(Format::Regex(fields.required(kind, TEXT)?.into())),
        _ => Some(Format::Grammar(fields.required(kind, TEXT)?.into())),
    };
    match format {
        None | Some(Format::Json) => fields.allow_only(&["type"])?,
        _ => fields.allow_only(&["type", kind])?,
    }
    Ok(format)
}

pub fn is_strict(request: &Fields) -> bool {
    let schema = request.inside("response_format").and_then(|format| format.inside("json_schema"));
    schema.and_then(|schema| schema.required("strict", FLAG)).unwrap_or(false)
}

fn read_schema(fields: &Fields) -> Result<Format> {
    let schema = fields.required("schema", OBJECT)?;
    fields.optional("strict", FLAG)?;
    // These change nothing.
    fields.optional("name", TEXT)?;
    fields.optional("description", TEXT)?;
    fields.allow_only(&["schema", "name", "description", "strict"])?;
    Ok(Format::Schema(schema.clone()))
}
