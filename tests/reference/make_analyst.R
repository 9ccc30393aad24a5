# Writes survey.csv, mixed.csv, dirty.csv and analyst.json. Run it in this folder, with Debian's r-cran-psych,
# r-cran-gparotation, r-cran-factominer, r-cran-rrcov and r-cran-jsonlite.
suppressMessages({library(psych); library(GPArotation); library(FactoMineR); library(rrcov); library(jsonlite)})
set.seed(1)
plain <- function(x) unname(unclass(as.matrix(x))[, , drop = FALSE])

# Ratings from 1 to 5 of three correlated traits, with 8% missing.
traits <- matrix(rnorm(900), 300) %*% chol(matrix(c(1, .4, .2, .4, 1, -.3, .2, -.3, 1), 3))
items <- traits[, rep(1:3, c(5, 4, 3))] %*% diag(runif(12, .7, 1.3) * c(1, -1, 1)) + matrix(rnorm(3600, sd = .8), 300)
items <- pmin(pmax(round(items + 3), 1), 5)
items[runif(3600) < .08] <- NA
colnames(items) <- paste0("q", 1:12)
write.csv(items, "survey.csv", row.names = FALSE)
whole <- na.omit(items)
unrotated <- plain(principal(whole, 3, rotate = "none")$loadings)
oblique <- function(normalize) {
  found <- oblimin(unrotated, normalize = normalize, eps = 1e-7, maxit = 1e5)
  list(loadings = plain(found$loadings), phi = plain(found$Phi))
}
pairwise <- principal(items, 3, rotate = "none")
survey <- list(
  kmo = KMO(whole)$MSA, msa = unname(KMO(whole)$MSAi), bartlett = cortest.bartlett(cor(whole), nrow(whole)),
  communalities = rowSums(unrotated^2), oblimin = oblique(TRUE), oblimin_unnormalized = oblique(FALSE),
  pairwise = list(eigenvalues = pairwise$values, loadings = plain(pairwise$loadings), kmo = KMO(items)$MSA,
                  of_covariance = eigen(cov(items, use = "pairwise.complete.obs"))$values)
)

trait <- rnorm(60)
level <- function(labels) labels[cut(trait + rnorm(60), length(labels), labels = FALSE)]
mixed <- data.frame(height = round(170 + 8 * trait + 5 * rnorm(60), 1), diet = level(c("meat", "mixed", "plants")),
                    income = round(exp(10 + rnorm(60) / 2)), region = sample(c("east", "north", "south", "west"), 60, TRUE),
                    owner = level(c("no", "yes")), stringsAsFactors = TRUE)
write.csv(mixed, "mixed.csv", row.names = FALSE)
famd <- FAMD(mixed, ncp = 5, graph = FALSE)
mca <- MCA(mixed[c("diet", "region", "owner")], ncp = 5, graph = FALSE)
answers <- function(found, categories) list(eigenvalues = unname(found$eig[1:5, 1]), scores = plain(found$ind$coord), categories = plain(categories))

# A plane in 8 variables, with a cluster in the last tenth of the rows.
plane <- qr.Q(qr(matrix(rnorm(24), 8)))
dirty <- cbind(5 * rnorm(200), 3 * rnorm(200), rep(c(0, 25), c(180, 20))) %*% t(plane) + matrix(rnorm(1600, sd = .5), 200)
write.csv(dirty <- round(dirty, 3), "dirty.csv", row.names = FALSE)
hubert <- PcaHubert(dirty, k = 2)

write_json(list(survey = survey, famd = answers(famd, famd$quali.var$coord), mca = answers(mca, mca$var$coord),
                dirty = list(plane = plane[, 1:2], hubert = plain(hubert@loadings), flagged = which(!hubert@flag) - 1)),
           "analyst.json", digits = 12, auto_unbox = TRUE)
