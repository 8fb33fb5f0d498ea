# Turns the samples of tests/bench/measure into a Markdown table. The input's fields are separated by tabs:
#
#   sample  SERIES  VALUE
#   row     TITLE  UNIT  SERIES  PEER-TITLE  PEER-SERIES  GOAL
#   count   TITLE  SERIES  PEER-TITLE  PEER-SERIES
#
# With a peer the goal is a ratio of medians, and the spread is the middle half of the rounds' own ratios.
# Without one the goal is a limit on the median. A count sums samples of 0 or 1, and its goal is all.

function quantile(values, count, fraction,    sorted, i, j, place) {
	for (i = 1; i <= count; i++) {
		for (j = i; j > 1 && sorted[j - 1] > values[i]; j--)
			sorted[j] = sorted[j - 1]
		sorted[j] = values[i]
	}
	place = 1 + (count - 1) * fraction
	i = int(place)
	return sorted[i] + (place - i) * (sorted[i + 1] - sorted[i])
}

function median(series,    values, i) {
	for (i = 1; i <= counts[series]; i++)
		values[i] = samples[series, i]
	return quantile(values, counts[series], 0.5)
}

function spread(series, peer,    ratios, i) {
	if (counts[series] < 3)
		return ""
	for (i = 1; i <= counts[series]; i++)
		ratios[i] = samples[series, i] / samples[peer, i]
	return sprintf(" (%.2f–%.2f)", quantile(ratios, counts[series], 0.25), quantile(ratios, counts[series], 0.75))
}

function sum(series,    total, i) {
	for (i = 1; i <= counts[series]; i++)
		total += samples[series, i]
	return total
}

function amount(value, unit) {
	return sprintf(value >= 100 ? "%.0f %s" : value >= 1 ? "%.1f %s" : "%.3f %s", value, unit)
}

function judged(value, goal, unit) {
	if (goal == "")
		return ""
	missed += value > goal + 0
	return goal unit (value > goal + 0 ? ", **missed**" : ", met")
}

BEGIN { FS = "\t" }

NR == 1 {
	print "| Figure | Measured | Beside | Peer | Ratio (middle half) | Goal |\n|---|--:|---|--:|---|---|"
}

$1 == "sample" { samples[$2, ++counts[$2]] = $3 + 0 }
$1 == "begin" { split("", counts) }

$1 == "row" && $6 == "" {
	printf "| %s | %s | | | | %s |\n", $2, amount(median($4), $3), judged(median($4), $7, " " $3)
}

$1 == "row" && $6 != "" {
	ratio = median($4) / median($6)
	printf "| %s | %s | %s | %s | " (ratio < 0.1 ? "%.3f" : "%.2f") "x%s | %s |\n", $2, amount(median($4), $3), $5,
		amount(median($6), $3), ratio, spread($4, $6), judged(ratio, $7, "x")
}

$1 == "count" {
	lost = counts[$3] - sum($3)
	missed += lost > 0
	printf "| %s | %d of %d | %s | %d of %d | | all, %s |\n", $2, sum($3), counts[$3], $4, sum($5), counts[$5],
		(lost > 0 ? "**missed**" : "met")
}

$1 !~ /^(sample|begin|row|count)$/ { print >"/dev/stderr" }

END { exit missed > 0 }
