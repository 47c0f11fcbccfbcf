SELECT
    child, slot, observed, ago, is_current, age, normals, is_cleared,
{% if has_causes %}
    is_mild OR (is_result AND coalesce(is_softened, false)) AS is_mild,
    coalesce(is_put_down, false) AS is_excused
FROM immune_unrefuted AS mentions
LEFT JOIN immune_excused AS excused
    ON patient = child AND excused_slot = slot AND excused_time = coalesce(observed, -1e18)
WHERE NOT coalesce(is_explained, false)
{% else %}
    is_mild,
    false AS is_excused
FROM immune_unrefuted
{% endif %}
