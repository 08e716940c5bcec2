# Draws the results of scaling.sh as an SVG bar chart.
def text($x; $y; $words): "<text x=\"\($x)\" y=\"\($y)\" text-anchor=\"middle\">\($words)</text>";

(map(.member.cpu_us) | max) as $most
| (440 / length) as $step
| "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 480 260\" width=\"480\" role=\"img\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">",
  "<title>Processor time for each final transfer, by number of shards</title>",
  "<rect width=\"480\" height=\"260\" fill=\"#fff\"/>",
  text(240; 24; "A shard member’s processor time for each final transfer"),
  (to_entries[]
   | (20 + (.key + 0.5) * $step | round) as $x
   | .value
   | (.member.cpu_us / $most * 165 | round) as $height
   | "<rect x=\"\($x - 28)\" y=\"\(225 - $height)\" width=\"56\" height=\"\($height)\" fill=\"#2a7f8f\"/>",
     text($x; 218 - $height; "\(.member.cpu_us * 10 | round / 10) µs"),
     text($x; 245; if .shards == 1 then "1 shard" else "\(.shards) shards" end)),
  "<path d=\"M20 225H460\" stroke=\"#222\"/>",
  "</svg>"
