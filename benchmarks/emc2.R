# A hierarchical race at EMC2's defaults, with all effects correlated. Arguments: Forstmann's
# trials, a file for the draws of the means and SDs, a seed, and the draws wanted from each chain.
# Prints EMC2's version, and the CPU seconds from the design to the last draw.
suppressMessages(library(EMC2))
arguments <- commandArgs(trailingOnly = TRUE)
given <- read.csv(arguments[1])
trials <- data.frame(
  subjects = factor(given$subject), E = factor(given$E), S = factor(given$S), R = factor(given$R),
  rt = given$rt
)
set.seed(as.integer(arguments[3]))
spent <- system.time({
  race <- design(
    data = trials, model = RDM, formula = list(v ~ lM, B ~ E, A ~ 1, t0 ~ 1),
    matchfun = function(rows) rows$S == rows$lR, report_p_vector = FALSE
  )
  # The chains take turns, so that no time goes to forking.
  fitted <- fit(make_emc(trials, race), iter = as.integer(arguments[4]), cores_for_chains = 1)
})
means <- get_pars(fitted, "mu", stage = "sample", return_mcmc = TRUE)[[1]]
variances <- get_pars(fitted, "sigma2", stage = "sample", return_mcmc = TRUE)[[1]]
chains <- lapply(seq_along(means), function(i) {
  data.frame(chain = i, mean = as.matrix(means[[i]]), sd = sqrt(as.matrix(variances[[i]])))
})
write.csv(do.call(rbind, chains), arguments[2], row.names = FALSE)
cpu <- sum(spent[c("user.self", "sys.self", "user.child", "sys.child")], na.rm = TRUE)
cat("\n", format(packageVersion("EMC2")), cpu, "\n")
