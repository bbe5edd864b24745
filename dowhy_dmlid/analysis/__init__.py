"""One question on one table: joins planning, estimation and inference, without DoWhy."""
