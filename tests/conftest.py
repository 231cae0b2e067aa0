from metalith.threads import limit_spinning

limit_spinning()
