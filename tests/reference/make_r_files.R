# Writes the files in r/, which tests/formats/test_more_formats.py reads. Every value is invented.
x <- matrix(c(1.5, 4, 2, 8, 3, 1, NA, 5, 7, 2, 9, 4), 4, dimnames = list(c("11", "12", "15", "17"), c("a", "b", "c")))

plots <- data.frame(
  height = x[, "a"], count = c(3L, 1L, NA, 5L), wet = c(TRUE, FALSE, NA, TRUE),
  soil = factor(c("clay", NA, "löss", "clay")), grade = ordered(c("low", "high", "low", "low"), c("low", "high")),
  sown = as.Date(c("2031-03-01", NA, "2031-04-02", "1969-12-31")),
  seen = as.POSIXct("2031-03-01 12:30:00", tz = "UTC") + 0:3, remark = c("dry", NA, "wet", "dry")
)
saveRDS(plots, "r/frame.rds")

spectra <- data.frame(fat = c(1, 2, 4, 3))
spectra$nir <- I(unname(x))
spectra$tags <- list(1, 1:2, "a", NULL)
class(spectra) <- c("tbl_df", "tbl", "data.frame")

whole <- matrix(c(1L, 4L, 2L, 8L, 3L, 1L, NA, 5L), 4)
named_whole <- whole
colnames(named_whole) <- c("a", "b")
repeated <- data.frame(a = 1:3, a = c(2, 7, 1), check.names = FALSE)
study <- list(series = ts(x, start = 2031), title = "none")
save(x, spectra, whole, named_whole, repeated, study, file = "r/workspace.RData", compress = "xz")

saveRDS(x, "r/matrix.rds", compress = FALSE, version = 2)
saveRDS(letters, "r/letters.rds")
