module metalloid

go 1.24
