-- All cases and labelled controls, and each year of age's quota of the other controls.
-- The hash is a shuffle that engines agree on.
SELECT subject_id, child, standing, category, cutoff, born, stated_age, first_unread, last_seen, is_observed
FROM (
    SELECT
        candidates.*,
        quota,
        row_number() OVER (
            PARTITION BY standing, candidates.age_band ORDER BY md5(subject_id)
        ) AS place
    FROM immune_candidates AS candidates
    LEFT JOIN immune_quotas AS quotas ON quotas.age_band = candidates.age_band
    WHERE standing IN ('case', 'control', '{{ dismissed }}')
) AS shuffled
WHERE standing <> 'control' OR place <= quota
