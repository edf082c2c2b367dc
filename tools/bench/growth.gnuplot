# Reads the file `plans`, whose columns are nodes, waiting jobs, milliseconds and MiB.
set terminal svg size 860, 320 font "sans-serif,13" background "white"
set multiplot layout 1, 2
set xlabel "Thousands of waiting jobs, with 9.8 nodes for each thousand"
set xrange [0:*]
set yrange [0:*]
set grid
set key left top
do for [column = 3:4] {
  stats "plans" every ::0::0 using (column(column) / $2) nooutput
  set title column == 3 ? "Time of one plan, ms" : "Peak memory, MiB"
  plot "plans" using ($2 / 1000):column with linespoints linewidth 2 pointtype 7 title "measured", \
       "plans" using ($2 / 1000):($2 * STATS_max) with lines dashtype 2 linecolor "grey40" title "in proportion"
}
