# Densities of the trials in a file of times and choices. Prints CPU seconds, then log densities.
suppressMessages(library(rtdists))
given <- commandArgs(TRUE)
trials <- read.csv(given[1])
density <- if (given[2] == "lba") {
  function() dLBA(trials$rt, trials$choice + 1, A = 0.5, b = 1.5, t0 = 0.2,
                  mean_v = c(1, 2.5), sd_v = c(1, 1), silent = TRUE)
} else if (given[2] == "ddm") {
  function() ddiffusion(trials$rt, trials$choice + 1, a = 1.5, v = 1, t0 = 0.2, z = 0.6, sv = 0.8,
                        sz = 0.45, st0 = 0.15)
} else {
  function() ddiffusion(trials$rt, trials$choice + 1, a = 1.5, v = 1, t0 = 0.2, z = 0.6, sv = 0.8)
}
values <- density()
taken <- median(replicate(7, sum(system.time(for (i in 1:5) density())[1:2]))) / 5
cat(sprintf("%.17g", c(taken, log(values))))
