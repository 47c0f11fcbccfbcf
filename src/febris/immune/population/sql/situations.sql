-- Each patient, with only those slots and that step of age which each group of alerts can see.
SELECT
    *,
{% for group in groups %}
{% for w in words %}
    has{{ w }} & CASE WHEN age >= {{ double(group.to_age) }} THEN 0 ELSE {{ group.mask[w] }} END AS {{ group.name }}{{ w }},
{% endfor %}
{% endfor %}
    CASE {% for age in ages | reverse %}WHEN age >= {{ double(age) }} THEN {{ double(age) }} {% endfor %}ELSE -1e0 END AS age_step
FROM immune_profiles
