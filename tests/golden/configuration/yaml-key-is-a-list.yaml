[name]: orders
