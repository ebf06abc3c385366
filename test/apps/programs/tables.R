# Rscript tables.R WORKERS: a data.table is summed in each worker of mclapply, or in R itself for 0.
library(data.table)
library(parallel)
seconds <- as.numeric(Sys.getenv("RUN_SECONDS", "3"))
workers <- eval(parse(text = commandArgs(TRUE)[1]))
rows <- data.table(group = rep(1:1000, 500), value = 2)

work <- function(worker) {
  start <- proc.time()[["elapsed"]]
  steps <- 0
  repeat {
    result <- rows[, sum(value), keyby = group][, max(V1)]
    steps <- steps + 1
    elapsed <- proc.time()[["elapsed"]] - start
    if (elapsed >= seconds) return(c(result, steps / elapsed))
  }
}

outcomes <- if (workers == 0) list(work(0)) else mclapply(1:workers, work, mc.cores = workers)
cat("result:", unique(sapply(outcomes, `[`, 1)), "\n")
cat("rate:", sum(sapply(outcomes, `[`, 2)), "\n")
