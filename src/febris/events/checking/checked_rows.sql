-- Each row joined to the meaning of its content. The twin of `_event` in in_memory.py.
-- `has_numbers` is a constant, so that a table of diagnoses is spared the arithmetic.
WITH given AS (
    SELECT
        contents.* EXCLUDE (
            code, unit, numeric_value, text_value, comparator, route, frequency, indication
        ),
        meanings.* EXCLUDE (written, number),
        coalesce(contents.number * meanings.scale, meanings.number) AS given,
        if(may_be_fraction AND given <= 1, 100, factor) AS multiplier
    FROM {{ contents }} AS contents
    JOIN {{ meanings }} AS meanings ON {{ same_content }}
),

converted AS (
    SELECT
        *,
        if(multiplier = 1, given, round(given * multiplier + shift, decimals::INTEGER)) AS value,
        value NOT BETWEEN low AND high AS is_out_of_range,
        abs(value - echo) > 0.05 * abs(echo) + 0.051 AS has_two_values
    FROM given
)

SELECT
    subject_id,
    {{ time }} AS time,
    code,
    kind,
    CASE WHEN {{ has_numbers }} AND NOT is_out_of_range THEN value END AS numeric_value,
    CASE WHEN {{ has_numbers }} AND NOT is_out_of_range THEN comparator END AS comparator,
    CASE
        WHEN {{ has_numbers }} AND is_out_of_range THEN printf({{ out_of_range }}, code, given, unit)
        WHEN {{ has_numbers }} AND has_two_values THEN printf({{ two_values }}, code, value, echo)
        WHEN text_value IS NULL AND code = 'allergy' THEN organism
        WHEN text_value IS NULL AND code = 'birth_date' THEN strftime({{ time }}, '%Y-%m-%d')
        ELSE text_value
    END AS text_value,
    coalesce({{ end_time }}, CASE WHEN frequency = 'once' THEN {{ time }} END) AS end_time,
    {{ available_time }} AS available_time,
    coalesce(lower(specimen), named_specimen) AS specimen,
    organism,
    antibiotic,
    stay_id,
    specimen_id,
    isolate_id,
    route,
    frequency,
    indication,
    needs
FROM converted
