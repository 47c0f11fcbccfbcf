-- The diagnosis codes that mean nothing to the network, by how many cases and controls have them.
SELECT
    coded.code,
    count(DISTINCT CASE WHEN standing = 'case' THEN coded.subject_id END) AS cases,
    count(DISTINCT CASE WHEN standing <> 'case' THEN coded.subject_id END) AS controls
FROM immune_coded AS coded
JOIN immune_matched AS matched ON matched.subject_id = coded.subject_id
ANTI JOIN immune_meanings AS meanings ON meanings.code = coded.code
WHERE is_diagnosis
    AND coalesce(known <= cutoff AND observed >= cutoff - {{ WINDOW }}, true)
GROUP BY coded.code
HAVING cases >= {{ fewest_cases }}
