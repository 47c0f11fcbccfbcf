-- The diagnoses and causes that are coded on two dates, or beside what confirms them. Their slots
-- are negative. The twin of `Evidence._find_causes`.
{% set day = "coalesce(floor(observed / %s), -1e18)" % DAY %}
WITH coded AS (
    SELECT child, slot, min({{ day }}) < max({{ day }}) AS is_repeated
    FROM immune_hits
    WHERE slot < 0
    GROUP BY child, slot
)

SELECT DISTINCT coded.child, cause_slot, confirmed_slot
FROM coded
JOIN immune_confirmers AS rules ON by_slot = coded.slot
JOIN coded AS own ON own.child = coded.child AND own.slot = cause_slot
WHERE by_slot <> cause_slot OR coded.is_repeated
