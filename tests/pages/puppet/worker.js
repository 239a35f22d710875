import { obey } from "./puppet.js";
import * as webccl from "./workerd.js";

export default { test: (_, environment) => obey(webccl, environment.WEBCCL_URL, "workerd") };
