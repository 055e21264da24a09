// Opens the branch for one type, within a loop over `dtypes`.
#macro if_dtype(dtype, step)
{{ "" if step.first else "else " }}{{ "" if step.last else "if (" ~ dtype ~ " == " ~ step.index0 ~ "u) " }}
{%- endmacro %}

// The decoder of a type, or with "mixed" that of whichever type the source has.
#macro decoder(function, dtype, arguments)
{{ function }}_{{ dtype }}({{ arguments }}{{ ", source.dtype" if dtype == "mixed" else "" }})
{%- endmacro %}
