-- Treatments, cultures and relatives' diagnoses under the codes that they imply. The twin of
-- `_implied` in child/record.py.
WITH implied AS (
    SELECT
        subject_id,
        implied AS code,
        events.kind,
        epoch_us(time) / 1e6 AS observed,
        epoch_us(greatest(time, available_time)) / 1e6 AS known,
        epoch_us(end_time) / 1e6 AS ended
    FROM events
    JOIN {{ implications }} AS implications ON events.code = implications.code
{% for cell in cells %}
        AND events.{{ cell }} IS NOT DISTINCT FROM implications.{{ cell }}
{% endfor %}
    WHERE {{ is_other }}
)

SELECT subject_id, code, observed, known, ended FROM implied
UNION ALL
SELECT subject_id, {{ prolonged }}, observed + {{ after }}, greatest(known, observed + {{ after }}), NULL
FROM implied
WHERE kind = 'antibiotic' AND observed + {{ after }} <= ended
