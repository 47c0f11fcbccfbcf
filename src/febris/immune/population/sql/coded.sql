-- The checked events as plain numbers. This, `implied`, `situations`, `answers`, `worklist`, `groups`
-- and `ties` run in DuckDB; every other file here runs on Spark too. Times are seconds since 1970.
SELECT
    subject_id,
    code,
    epoch_us(time) / 1e6 AS observed,
    epoch_us(greatest(time, available_time)) / 1e6 AS known,
    numeric_value AS amount,
    comparator,
    CASE WHEN numeric_value IS NULL AND list_contains({{ verdicts }}, text_value) THEN text_value END AS word,
    CASE WHEN code = 'birth_date' THEN epoch(TRY_CAST(text_value AS TIMESTAMP)) END AS birth,
    kind = 'diagnosis' AS is_diagnosis,
    coalesce(starts_with(text_value, '{{ unread.COULD_REVERSE }}'), false) AS is_doubtful,
    (
        code = '{{ unread.UNREAD }}'
{% if harmless %}
        AND NOT coalesce(text_value IN (FROM {{ harmless }}) AND coalesce(organism, antibiotic) IS NULL, false)
{% endif %}
    ) OR (
        ({% for prefix in unread.PREFIXES %}starts_with(text_value, '{{ prefix }}'){{ " OR " if not loop.last }}{% endfor %})
        AND (is_diagnosis OR list_contains({{ doubted }}, code))
    ) AS is_unread,
    is_diagnosis OR (kind <> 'static' AND list_contains({{ doubted }}, code)) AS is_about_child
FROM events
